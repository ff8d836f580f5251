"""The default operator: the largest entries of each row-stochastic PPR row, scaled to sum 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.kernels.push import PushRows
from gpn_dgl.ppr.operator import Diffusion, Placement

_BLOCK_ENTRIES = 1 << 24  # of Π, read at a time


@dataclass(frozen=True, eq=False)
class PushMatrix:
    """`entries` has a row for every node, in input order, and is usually memory-mapped."""

    entries: PushRows

    def diffusion(self, rows: np.ndarray, placement: Placement) -> Diffusion:
        nodes, top_k = self.entries.nodes.shape
        owned = np.zeros(nodes, bool)
        owned[placement.nodes] = True
        blocks = np.array_split(rows, 1 + len(rows) * top_k // _BLOCK_ENTRIES)
        lengths, columns, weights = map(np.concatenate, zip(*(self._select(b, owned) for b in blocks), strict=True))

        # Nodes that none of the rows draws on need no encoder and no flows.
        needed = np.zeros(nodes, bool)
        needed[columns] = True
        sources = np.flatnonzero(needed)
        position = np.cumsum(needed, dtype=np.int32) - 1
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        block = sp.csr_matrix((weights, position[columns], indptr), shape=(len(rows), len(sources)))
        block.sort_indices()
        return Diffusion(sources, rows[placement.owns(rows)], placement.product(block, rows))

    def _select(self, rows: np.ndarray, owned: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns, weights = self.entries.nodes[rows], self.entries.weights[rows]
        weights /= weights.sum(1, keepdims=True)
        chosen = owned[columns] & (weights > 0)
        return chosen.sum(1), columns[chosen], weights[chosen]


def push_report(kept: np.ndarray, unsettled: np.ndarray, epsilon: float) -> dict[str, Any]:
    """How much of each row's mass the kept entries hold before scaling, and how far below the truth rows are."""
    return {
        "mass_kept_mean": float(kept.mean(dtype=np.float64)),
        "mass_kept_min": float(kept.min()),
        "error_bound_per_degree": epsilon,
        "row_error_mean": float(unsettled.mean(dtype=np.float64)),
        "row_error_max": float(unsettled.max()),
    }
