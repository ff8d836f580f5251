"""The default operator: the largest entries of each row-stochastic PPR row, scaled to sum 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from gpn_dgl.jit import compiled
from gpn_dgl.kernels.backend import match_torch_threads
from gpn_dgl.kernels.push import PushRows
from gpn_dgl.kernels.sparse import SparseMatrix
from gpn_dgl.ppr.operator import Diffusion, Placement

_ELSEWHERE = -1
_OWN_FACTOR = 2.5


@dataclass(frozen=True, eq=False)
class PushMatrix:
    """`entries` has a row for every node, in input order, and is usually memory-mapped; or `only` for some, ascending.

    In a row that is cut, a few large entries would leave the others little say, so rows are evened before they are
    scaled. `mild` turns the entry π of a node of degree d into (π³/d)^¼, and `strong` into √π, or 2.5·√π for the
    row's own node.
    """

    entries: PushRows
    degrees: ndarray
    evening: str
    only: ndarray | None = None

    def diffusion(self, rows: ndarray, placement: Placement) -> Diffusion:
        needed, block = _without_empty_columns(
            self._own_columns(rows, self._positions(placement), len(placement.nodes))
        )
        return Diffusion(placement.nodes[needed], rows[placement.owns(rows)], placement.product(block, rows))

    def outward(self, rows: ndarray, device: torch.device) -> Diffusion:
        sources, block = _without_empty_columns(self._whole(rows))
        return Diffusion(sources, rows, SparseMatrix(block, device).__matmul__)

    def row(self, node: int) -> tuple[ndarray, ndarray]:
        block = self._whole(np.array([node]))
        return block.indices, block.data

    def in_blocks(self, counts: Tensor, blocks: list[slice], placement: Placement) -> Iterator[Tensor]:
        positions = self._positions(placement)
        for block in blocks:
            rows = np.arange(block.start, block.stop)
            yield placement.product(self._own_columns(rows, positions, len(counts)), rows)(counts)

    def _positions(self, placement: Placement) -> ndarray:
        """Each node's place among this worker's nodes."""
        positions = np.full(len(self.degrees), _ELSEWHERE, np.int32)
        positions[placement.nodes] = np.arange(len(placement.nodes), dtype=np.int32)
        return positions

    def _whole(self, rows: ndarray) -> sp.csr_matrix:
        return self._own_columns(rows, np.arange(len(self.degrees), dtype=np.int32), len(self.degrees))

    def _own_columns(self, rows: ndarray, positions: ndarray, columns: int) -> sp.csr_matrix:
        match_torch_threads()
        evening = self.evening == "mild", self.evening == "strong"
        stored_at = rows if self.only is None else np.searchsorted(self.only, rows)
        parts = _select(self.entries.nodes, self.entries.weights, self.degrees, stored_at, rows, positions, *evening)
        return sp.csr_matrix(parts, shape=(len(rows), columns))


def _without_empty_columns(block: sp.csr_matrix) -> tuple[ndarray, sp.csr_matrix]:
    """With the columns that remain. Nodes that none of the rows draws on need no encoder and no flows."""
    is_needed = np.zeros(block.shape[1], bool)
    is_needed[block.indices] = True
    needed, renumbered = np.flatnonzero(is_needed), np.cumsum(is_needed, dtype=np.int32) - 1
    return needed, sp.csr_matrix((block.data, renumbered[block.indices], block.indptr), (block.shape[0], len(needed)))


@compiled(parallel=True)
def _select(
    nodes: ndarray,
    weights: ndarray,
    degrees: ndarray,
    rows: ndarray,
    row_nodes: ndarray,
    positions: ndarray,
    mild: bool,
    strong: bool,
) -> tuple[ndarray, ndarray, ndarray]:
    """As CSR arrays, the rows' scaled entries whose nodes have a position."""
    found, lengths = np.empty((len(rows), nodes.shape[1]), np.int32), np.zeros(len(rows) + 1, np.int64)
    for place in prange(len(rows)):
        row, length = rows[place], 0
        for entry in range(nodes.shape[1]):
            position = positions[np.uint32(nodes[row, entry])]
            found[place, entry] = position = position if weights[row, entry] > 0 else _ELSEWHERE
            length += position != _ELSEWHERE
        lengths[place + 1] = length
    indptr = np.cumsum(lengths)
    values, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
    for place in prange(len(rows)):
        row, target, entry, mass = rows[place], indptr[place], 0, np.float32(0)
        shares = np.empty(nodes.shape[1], np.float32)
        for other, share in enumerate(weights[row]):
            node = np.uint32(nodes[row, other])
            if mild:
                share = np.sqrt(share * np.sqrt(share / np.float32(degrees[node])))
            elif strong:
                share = np.sqrt(share) * np.float32(_OWN_FACTOR if node == row_nodes[place] else 1)
            shares[other], mass = share, mass + share
        while target < indptr[place + 1]:  # writes always and advances sometimes, as a branch would be mispredicted
            values[target], indices[target] = shares[entry] / mass, found[place, entry]
            target += found[place, entry] != _ELSEWHERE
            entry += 1
    return values, indices, indptr


def push_report(kept: np.ndarray, unsettled: np.ndarray, bound: float | None) -> dict[str, Any]:
    """How much of each row's mass the kept entries hold before scaling, and how far below the truth rows are."""
    return {
        "mass_kept_mean": float(kept.mean(dtype=np.float64)),
        "mass_kept_min": float(kept.min()),
        "error_bound_per_degree": bound,
        "row_error_mean": float(unsettled.mean(dtype=np.float64)),
        "row_error_max": float(unsettled.max()),
    }
