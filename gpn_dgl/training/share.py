"""One worker's share of the graph, served as the batches that the model consumes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.data.features import Features
from gpn_dgl.model.encoder import Inputs
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.ppr.operator import Diffusion, Operator
from gpn_dgl.training.saved import Trained


@dataclass(frozen=True, eq=False)
class Share:
    placement: ShardPlacement
    features: Features  # unscaled, a row for each of `placement.nodes`
    operator: Operator
    model: Trained

    def inputs(self, rows: np.ndarray | slice, dtype: torch.dtype = torch.float32) -> Inputs:
        return self.model.network.inputs(self.model.scaling(self.features[rows]), dtype)


@dataclass(frozen=True, eq=False)
class Batch:
    """This worker's part of a batch of `size` labelled nodes. It may hold none of them, and still has work to do."""

    inputs: Inputs
    source_ids: Tensor
    diffusion: Diffusion
    labels: Tensor
    size: int


class Batches:
    """`nodes` in batches of at most `batch_size`, cut the same way on all workers, so that all take the same steps.

    A single batch is built once and stays on the device. Several are read from the shard whenever they are needed.
    """

    def __init__(
        self, share: Share, nodes: np.ndarray, labels: np.ndarray, batch_size: int, dtype: torch.dtype
    ) -> None:
        self._share, self._labels, self._dtype = share, labels, dtype
        self.nodes = nodes
        self.count = -(-len(nodes) // (batch_size or max(1, len(nodes))))
        self._only = self._build(nodes) if self.count == 1 else None

    def one_pass(self, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        if self._only:
            yield self._only
        elif self.count:
            # Even sizes: a last batch of one node, scaled up to the whole training set, would be a wild step.
            order = self.nodes if shuffle is None else shuffle.permutation(self.nodes)
            yield from (self._build(np.sort(nodes)) for nodes in np.array_split(order, self.count))

    def _build(self, nodes: np.ndarray) -> Batch:
        placement = self._share.placement
        diffusion = self._share.operator.diffusion(nodes, placement)
        return Batch(
            inputs=self._share.inputs(np.searchsorted(placement.nodes, diffusion.sources), self._dtype),
            source_ids=torch.from_numpy(diffusion.sources).to(placement.device, torch.int32),
            diffusion=diffusion,
            labels=torch.from_numpy(self._labels[diffusion.targets]).to(placement.device, torch.int64),
            size=len(nodes),
        )
