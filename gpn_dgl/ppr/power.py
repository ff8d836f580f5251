"""The paper's operator: a fixed number of steps of β ← (1-τ)·S·β + τ·β_ft."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gpn_dgl.data.topology import Topology
from gpn_dgl.ppr.operator import Diffusion, Placement, own_rows


@dataclass(frozen=True, eq=False)
class PowerIteration:
    """S is D^(-1/2)·(A+I)·D^(-1/2). Every step reaches all nodes, however few rows are asked for."""

    topology: Topology
    teleport: float
    steps: int
    _products: dict[Placement, Callable[[Tensor], Tensor]] = field(default_factory=dict, init=False)

    def diffusion(self, rows: np.ndarray, placement: Placement) -> Diffusion:
        if placement not in self._products:
            self._products[placement] = placement.product(
                self._columns(placement.nodes), np.arange(self.topology.nodes)
            )
        product = self._products[placement]
        targets = rows[placement.owns(rows)]
        positions = torch.from_numpy(np.searchsorted(placement.nodes, targets)).to(placement.device)

        def apply(counts: Tensor) -> Tensor:
            diffused = counts
            for _ in range(self.steps):
                diffused = torch.lerp(product(diffused), counts, self.teleport)
            return diffused.index_select(0, positions)

        return Diffusion(placement.nodes, targets, apply)

    def in_blocks(self, counts: Tensor, blocks: list[slice], placement: Placement) -> Iterator[Tensor]:
        diffused = self.diffusion(np.arange(self.topology.nodes), placement)(counts)
        return (diffused[own_rows(placement, block)] for block in blocks)

    def _columns(self, nodes: np.ndarray) -> sp.csr_matrix:
        scale = self.topology.degrees**-0.5
        rows = self.topology.adjacency()[nodes]  # S is symmetric, and rows are cheap to select
        rows.data = (np.repeat(scale[nodes], np.diff(rows.indptr)) * scale[rows.indices]).astype(np.float32)
        return rows.T.tocsr()
