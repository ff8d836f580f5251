"""Labelled nodes, served as the batches that the model consumes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.ppr.operator import Diffusion
from gpn_dgl.training.share import Share
from gpn_dgl.training.sources import Sources


@dataclass(frozen=True, eq=False)
class Batch:
    """This worker's part of a batch of `size` labelled nodes. It may hold none of them, and still has work to do."""

    sources: Sources
    diffusion: Diffusion
    labels: Tensor
    size: int

    def posteriors(self, noise_key: int = 0) -> Iterator[tuple[Dirichlet, Tensor]]:
        """With their labels, in one or more blocks, whose temporaries stay in a CPU's cache."""
        counts, rows = self.diffusion(self.sources.counts(noise_key)), self.sources.block_rows
        return zip(map(self.sources.network.posterior, counts.split(rows)), self.labels.split(rows), strict=True)


class Batches:
    """`nodes` in batches of at most the share's batch size, cut alike on all workers, so that all take the same steps.

    A single batch is built once. Several are built whenever they are needed.
    """

    def __init__(self, share: Share, nodes: np.ndarray, labels: np.ndarray) -> None:
        self._share, self._labels = share, labels
        self.nodes = nodes
        self.count = -(-len(nodes) // (share.sizes.batch_size or max(1, len(nodes))))
        self._only = self._build(nodes) if self.count == 1 else None

    def one_pass(self, shuffle: np.random.Generator | None = None, skip: int = 0) -> Iterator[Batch]:
        if self._only:
            yield self._only
        elif self.count:
            # Even sizes: a last batch of one node, scaled up to the whole training set, would be a wild step.
            order = self.nodes if shuffle is None else shuffle.permutation(self.nodes)
            yield from (self._build(np.sort(nodes)) for nodes in np.array_split(order, self.count)[skip:])

    def _build(self, nodes: np.ndarray) -> Batch:
        share = self._share
        diffusion = share.ppr.operator.diffusion(nodes, share.placement)
        dtype = getattr(torch, share.model.settings.precision)
        return Batch(
            sources=Sources(share, diffusion.sources, dtype, share.sizes.resident_rows),
            diffusion=diffusion,
            labels=torch.from_numpy(self._labels[diffusion.targets]).to(share.placement.device, torch.int64),
            size=len(nodes),
        )
