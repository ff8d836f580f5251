"""An edge list becomes an undirected, simple graph with one self-loop on every node."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.arrays import fingerprint
from gpn_dgl.data.ids import node_ids
from gpn_dgl.errors import GpnError
from gpn_dgl.memory import LARGER_HOST, require_host_memory

log = logging.getLogger(__name__)

MAX_NODES = 2**31 - 1
_BYTES_PER_KEY = 16


@dataclass(frozen=True, eq=False)
class Topology:
    """Symmetric CSR adjacency with sorted neighbours: 64-bit offsets and 32-bit node ids."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def from_edges(cls, edges: Any, nodes: int) -> "Topology":
        """`edges` is 2 x E or E x 2, in any order and direction, with or without repeats and self-loops."""
        if nodes > MAX_NODES:
            raise GpnError(f"the graph has {nodes:,} nodes; the limit is {MAX_NODES:,}")
        source, target = _endpoints(np.asarray(edges), nodes)
        topology = cls(*_symmetric_csr(source, target, nodes))

        loops = np.count_nonzero(source == target)
        log.info(
            f"Edges: {len(source):,} read, {len(source) - loops - topology.edges:,} repeated or reversed merged, "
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
        return fingerprint(self.indptr, self.indices)

    def adjacency(self) -> sp.csr_matrix:
        ones = np.ones(len(self.indices), bool)
        return sp.csr_matrix((ones, self.indices, self.indptr), shape=(self.nodes, self.nodes))


def _symmetric_csr(source: np.ndarray, target: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """By sorting 64-bit keys, which NumPy does with SIMD and without the cache misses of a counting sort."""
    count = 2 * len(source) + nodes
    require_host_memory(_BYTES_PER_KEY * count, f"sorting {len(source):,} edges", LARGER_HOST)
    keys, everyone = np.empty(count, "<u8"), np.arange(nodes, dtype=np.int32)
    columns, rows = keys.view("<i4").reshape(-1, 2).T
    np.concatenate([source, target, everyone], out=rows)
    np.concatenate([target, source, everyone], out=columns)
    keys.sort()
    fresh = np.ones(count, bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    starts = np.searchsorted(keys, np.arange(nodes + 1, dtype=np.uint64) << np.uint64(32))
    return starts - np.searchsorted(np.flatnonzero(~fresh), starts), columns[fresh]


def _endpoints(edges: np.ndarray, nodes: int) -> np.ndarray:
    if edges.size == 0:
        return np.empty((2, 0), np.int32)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise GpnError(f"edges must have the shape (2, E) or (E, 2), not {edges.shape}")
    edges = edges if len(edges) == 2 else edges.T
    return node_ids(edges, nodes, "edge")
