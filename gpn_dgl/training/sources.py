"""Runs nodes through the network in blocks, so that memory does not grow with their number."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gpn_dgl.kernels.backend import empty_matrix
from gpn_dgl.model.encoder import Inputs, Noise
from gpn_dgl.training.share import Share


class Sources:
    """Some of a worker's `nodes`, ascending. Blocks within the first `resident_rows` stay on the device."""

    def __init__(self, share: Share, nodes: np.ndarray, dtype: torch.dtype, resident_rows: int) -> None:
        self._share, self._dtype, self.network = share, dtype, share.model.network
        every_node = len(nodes) == len(share.placement.nodes)  # blocks are then slices of the shard: no search, no copy
        self._rows = None if every_node else share.rows(nodes)
        self.ids = torch.from_numpy(nodes).to(share.placement.device, torch.int32)
        self.block_rows = size = share.sizes.block_rows
        self.blocks = [slice(first, min(first + size, len(nodes))) for first in range(0, max(1, len(nodes)), size)]
        self.resident = [self._read(block) for block in self.blocks if block.stop <= resident_rows]

    def counts(self, noise_key: int = 0) -> Tensor:
        """β_ft of all the nodes."""
        return _InBlocks.apply(self, noise_key, torch.is_grad_enabled(), *self.network.parameters())

    def block_counts(self, number: int, noise_key: int) -> Tensor:
        block = self.blocks[number]
        inputs, log_weights = self.resident[number] if number < len(self.resident) else self._read(block)
        return self.network.feature_counts(inputs, Noise(self.ids[block], noise_key), log_weights)

    def _read(self, block: slice) -> tuple[Inputs, Tensor | None]:
        return self._share.inputs(block if self._rows is None else self._rows[block], self._dtype)


class OwnCounts(NamedTuple):
    """β_ft of all a worker's nodes, and the seconds that they took."""

    counts: Tensor
    seconds: float

    @classmethod
    @torch.no_grad()
    def of(cls, share: Share) -> "OwnCounts":
        """Always in float32, so that a saved model gives the same answers on any hardware."""
        share.model.network.eval().feature_counts(share.inputs(slice(1))[0])  # compiles
        start = time.perf_counter()
        counts = Sources(share, share.placement.nodes, torch.float32, resident_rows=0).counts()
        share.placement.group.synchronize()
        return cls(counts, time.perf_counter() - start)


class _InBlocks(torch.autograd.Function):
    """Each block has a backward pass of its own, so gradients add up alike whether it was kept or is recomputed."""

    @staticmethod
    def forward(context: Any, sources: Sources, noise_key: int, differentiated: bool, *_: Tensor) -> Tensor:
        context.sources, context.noise_key, context.kept = sources, noise_key, {}
        counts = empty_matrix(len(sources.ids), len(sources.network.class_share), sources.ids.device)
        for number, block in enumerate(sources.blocks):
            with torch.set_grad_enabled(differentiated and number < len(sources.resident)):
                part = sources.block_counts(number, noise_key)
            counts[block] = part
            if part.requires_grad:
                context.kept[number] = part
        return counts

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sources = context.sources
        totals: list[Tensor] = []
        for number, block in reversed(list(enumerate(sources.blocks))):
            with torch.enable_grad():
                kept = context.kept.pop(number, None)
                part = sources.block_counts(number, context.noise_key) if kept is None else kept
                # Handing autograd the gradient itself would import SymPy, which takes longer than a small run.
                weighted = part.flatten().dot(grad[block].flatten())
            grads = torch.autograd.grad(weighted, list(sources.network.parameters()))
            totals = list(map(Tensor.add_, totals, grads) if totals else grads)
        return None, None, None, *totals
