"""The paper's operator: a fixed number of steps of β ← (1-τ)·S·β + τ·β_ft."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gpn_dgl.data.topology import Topology
from gpn_dgl.kernels.sparse import SparseMatrix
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
        return self._between(placement.nodes, rows[placement.owns(rows)], self._products[placement], placement.device)

    def outward(self, rows: np.ndarray, device: torch.device) -> Diffusion:
        adjacency, is_near, frontier = self.topology.adjacency(), np.zeros(self.topology.nodes, bool), rows
        is_near[rows] = True
        for _ in range(self.steps):
            before = is_near.copy()
            is_near[adjacency[frontier].indices] = True
            frontier = np.flatnonzero(is_near & ~before)
        near = np.flatnonzero(is_near)
        return self._between(near, rows, SparseMatrix(self._columns(near)[near], device).__matmul__, device)

    def row(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The operator is symmetric, so a row is the diffusion of one unit from its node."""
        adjacency, scale = self.topology.adjacency().astype(np.float32, copy=False), self._scale.astype(np.float32)
        unit = torch.from_numpy(np.arange(self.topology.nodes) == node).float()
        entries = self._iterated(lambda values: torch.from_numpy(scale * (adjacency @ (scale * values.numpy()))), unit)
        return (nodes := entries.numpy().nonzero()[0]), entries.numpy()[nodes]

    def _between(
        self, sources: np.ndarray, targets: np.ndarray, product: Callable[[Tensor], Tensor], device: torch.device
    ) -> Diffusion:
        positions = torch.from_numpy(np.searchsorted(sources, targets)).to(device)
        return Diffusion(sources, targets, lambda counts: self._iterated(product, counts).index_select(0, positions))

    def _iterated(self, product: Callable[[Tensor], Tensor], counts: Tensor) -> Tensor:
        diffused = counts
        for _ in range(self.steps):
            diffused = torch.lerp(product(diffused), counts, self.teleport)
        return diffused

    @cached_property
    def _scale(self) -> np.ndarray:
        return self.topology.strengths**-0.5

    def in_blocks(self, counts: Tensor, blocks: list[slice], placement: Placement) -> Iterator[Tensor]:
        diffused = self.diffusion(np.arange(self.topology.nodes), placement)(counts)
        return (diffused[own_rows(placement, block)] for block in blocks)

    def _columns(self, nodes: np.ndarray) -> sp.csr_matrix:
        scale = self._scale
        rows = self.topology.adjacency()[nodes]  # S is symmetric, and rows are cheap to select
        rows.data = (np.repeat(scale[nodes], np.diff(rows.indptr)) * scale[rows.indices] * rows.data).astype(np.float32)
        return rows.T.tocsr()
