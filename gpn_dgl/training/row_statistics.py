"""Gathers from all workers what `Familiarity` is fitted to. No feature row leaves its worker."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.arrays import row_blocks, sample_of
from gpn_dgl.data.features import Features
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.model.encoder import as_inputs
from gpn_dgl.model.familiarity import Familiarity, Measures, mean_directions
from gpn_dgl.training.share import Share

_SAMPLE_NODES = 1 << 15  # more would not move the means and the quantiles


def fitted_familiarity(share: Share, targets: Targets) -> Familiarity:
    group = share.placement.group
    everyone, training = sample_of(np.arange(len(targets.index)), _SAMPLE_NODES), _training_sample(targets)
    own_sample = everyone[share.placement.owns(everyone)]
    class_sums = _unit_row_sums(share, *_drawn_on(share, training, targets))
    directions = mean_directions(class_sums, _unit_row_sums(share, own_sample, torch.ones(len(own_sample), 1))[:, 0])
    of_everyone, of_training = (_measures_on_leader(share, nodes, directions) for nodes in (everyone, training))
    labels = torch.from_numpy(targets.index[training])
    return group.on_leader(lambda: Familiarity.fit(directions, of_everyone, of_training, labels))


def _training_sample(targets: Targets) -> np.ndarray:
    """With every class in it."""
    training, most = targets.seen(Role.TRAIN), _SAMPLE_NODES // len(targets.classes)
    by_class = np.split(
        training[np.argsort(targets.index[training], kind="stable")], targets.class_counts.cumsum()[:-1]
    )
    return np.sort(np.concatenate([sample_of(members, most) for members in by_class]))


def _drawn_on(share: Share, training: np.ndarray, targets: Targets) -> tuple[np.ndarray, Tensor]:
    """This worker's nodes that supply `training` with evidence, and their weight in Π for each class's nodes."""
    diffusion, device = share.ppr.operator.diffusion(training, share.placement), share.placement.device
    labels = torch.from_numpy(targets.index[diffusion.targets]).to(device, torch.int64)
    with torch.enable_grad():  # the gradient is the product with Π's transpose
        counts = torch.zeros(len(diffusion.sources), len(targets.classes), device=device, requires_grad=True)
        (weights,) = torch.autograd.grad(diffusion(counts).gather(1, labels[:, None]).sum(), counts)
    return diffusion.sources, weights.cpu()


def _unit_row_sums(share: Share, nodes: np.ndarray, weights: Tensor) -> Tensor:
    """Features x the columns of `weights`, over all workers' `nodes`."""
    total = torch.zeros(share.features.shape[1], weights.shape[1], dtype=torch.float64)
    for block, _, scaled in _blocks(share, nodes):
        unit = FeatureScaling("unit")(scaled)
        total += as_inputs(unit.T, weights.device) @ weights[block]
    return torch.from_numpy(share.placement.group.total(total.numpy()))


def _measures_on_leader(share: Share, nodes: np.ndarray, directions: Tensor) -> Measures:
    own, network = nodes[share.placement.owns(nodes)], share.model.network
    parts = [Measures.of(raw, scaled, network.inputs(scaled), directions) for _, raw, scaled in _blocks(share, own)]
    columns = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
    return Measures(*map(torch.from_numpy, share.placement.group.collect(own, *columns)))


def _blocks(share: Share, nodes: np.ndarray) -> Iterator[tuple[slice, Features, Features]]:
    """With their raw and their scaled features."""
    rows = share.rows(nodes)
    for block in row_blocks(len(rows), 1, share.sizes.block_rows):
        raw = share.features[rows[block]]
        yield block, raw, share.model.scaling(raw)
