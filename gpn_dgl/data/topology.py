"""An edge list becomes an undirected, simple graph with one self-loop on every node."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.arrays import ArrayFolder, fingerprint
from gpn_dgl.data.ids import node_ids
from gpn_dgl.data.symmetric_csr import symmetric_csr
from gpn_dgl.errors import GpnError
from gpn_dgl.memory import LARGER_HOST, require_host_memory

log = logging.getLogger(__name__)

MAX_NODES = 2**31 - 1
WEIGHT_RANGE = 1e-30, 1e30  # sums of them stay within float32
WEIGHT_RULE = "a weight must be 0, or from 1e-30 to 1e30"
_BYTES_PER_END = 12


@dataclass(frozen=True, eq=False)
class Topology:
    """Symmetric CSR adjacency with sorted neighbours: 64-bit offsets and 32-bit node ids.

    `weights` stand beside `indices`. A self-loop weighs the mean of its node's edges, or 1 if there are none.
    """

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def from_edges(cls, edges: Any, nodes: int, weights: Any = None) -> "Topology":
        """`edges` is 2 x E or E x 2, in any order and direction, with or without repeats and self-loops.

        The weights of repeated and reversed edges add up, and an edge that weighs nothing is none.

        >>> Topology.from_edges([[0, 1, 1], [1, 0, 2]], 3, weights=[1, 2, 5]).adjacency().toarray().tolist()
        [[3.0, 3.0, 0.0], [3.0, 4.0, 5.0], [0.0, 5.0, 5.0]]
        """
        require_few_nodes(nodes)
        source, target = _endpoints(np.asarray(edges), nodes)
        read, loops, weightless = len(source), np.count_nonzero(source == target), 0
        needed = _BYTES_PER_END * (2 * read + nodes) * (1 if weights is None else 2)
        require_host_memory(needed, f"sorting {read:,} edges", LARGER_HOST)
        if weights is not None:
            weights = _validated_weights(np.asarray(weights), read).astype(np.float32)
            weights[source == target] = 0
            if weightless := int(read - np.count_nonzero(weights) - loops):
                source, target, weights = (part[weights > 0] for part in (source, target, weights))
        topology = cls(*symmetric_csr(source, target, weights, nodes))

        log.info(
            f"Edges: {read:,} read, {f'{weightless:,} of weight 0 left out, ' if weightless else ''}"
            f"{read - loops - weightless - topology.edges:,} repeated or reversed "
            f"{'merged' if weights is None else 'added up'}, "
            f"{loops:,} self-loops replaced by one on each node; {topology.edges:,} undirected, "
            f"{np.count_nonzero(topology.degrees == 1):,} isolated nodes"
        )
        return topology

    @property
    def nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def edges(self) -> int:
        """Undirected edges, without the self-loops."""
        return (len(self.indices) - self.nodes) // 2

    @cached_property
    def degrees(self) -> np.ndarray:
        """The self-loop counts, so no degree is zero."""
        return np.diff(self.indptr)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(*self.arrays.values())

    @cached_property
    def strengths(self) -> np.ndarray:
        """Each node's sum of weights, which without weights is its degree."""
        if self.weights is None:
            return self.degrees
        return np.add.reduceat(self.weights, self.indptr[:-1], dtype=np.float64)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        structure = {"indptr": self.indptr, "indices": self.indices}
        return structure if self.weights is None else structure | {"weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: ArrayFolder | dict[str, np.ndarray]) -> "Topology":
        return cls(arrays["indptr"], arrays["indices"], arrays.get("weights"))

    def neighbours(self, node: int) -> np.ndarray:
        with_itself = self.indices[self.indptr[node] : self.indptr[node + 1]]
        return with_itself[with_itself != node]

    def adjacency(self) -> sp.csr_matrix:
        values = np.ones(len(self.indices), bool) if self.weights is None else self.weights
        return sp.csr_matrix((values, self.indices, self.indptr), shape=(self.nodes, self.nodes))


def require_few_nodes(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise GpnError(f"the graph has {nodes:,} nodes; the limit is {MAX_NODES:,}")


def bad_weights(weights: np.ndarray) -> np.ndarray:
    """The places of those that break `WEIGHT_RULE`."""
    if WEIGHT_RANGE[0] <= weights.min(initial=1) and weights.max(initial=1) <= WEIGHT_RANGE[1]:
        return np.empty(0, np.int64)
    return np.flatnonzero(~((weights >= WEIGHT_RANGE[0]) & (weights <= WEIGHT_RANGE[1]) | (weights == 0)))


def _validated_weights(weights: np.ndarray, edges: int) -> np.ndarray:
    if weights.dtype.kind not in "biuf" or weights.shape not in ((edges,), (edges, 1)):
        raise GpnError(
            f"weights must be one number for each of the {edges:,} edges, not {weights.dtype} of shape {weights.shape}"
        )
    weights = weights.ravel().astype(np.float64, copy=False)
    if len(bad := bad_weights(weights)):
        raise GpnError(f"edge {bad[0]} has the weight {weights[bad[0]]:g}; {WEIGHT_RULE}")
    return weights


def _endpoints(edges: np.ndarray, nodes: int) -> np.ndarray:
    if edges.size == 0:
        return np.empty((2, 0), np.int32)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise GpnError(f"edges must have the shape (2, E) or (E, 2), not {edges.shape}")
    edges = edges if len(edges) == 2 else edges.T
    return node_ids(edges, nodes, "edge")
