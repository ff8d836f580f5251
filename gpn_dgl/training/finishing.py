"""What is fitted once the network is trained. All workers do it together, and end with the same model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.targets import Targets
from gpn_dgl.model.calibration import Calibration
from gpn_dgl.model.conformal import Conformal
from gpn_dgl.training.row_statistics import fitted_familiarity
from gpn_dgl.training.share import Share
from gpn_dgl.training.sources import OwnCounts

_SAMPLE_COUNTS = 1 << 18  # more would not move the two numbers that are fitted to them


@torch.no_grad()
def finished(share: Share, targets: Targets) -> tuple[Share, OwnCounts]:
    """With the finished model, and the counts that its predictions need too."""
    settings, group = share.model.settings, share.placement.group
    share.model.network.eval()
    if settings.is_calibrated:
        share = replace(share, model=replace(share.model, familiarity=fitted_familiarity(share, targets)))
    encoded = OwnCounts.of(share)
    if not (settings.is_calibrated or len(targets.held_out)):
        return share, encoded

    fitting = sample_of(targets.stopping, _SAMPLE_COUNTS // len(targets.classes))
    stopping, held_out = (_on_leader(share, encoded.counts, nodes, targets) for nodes in (fitting, targets.held_out))

    def fit() -> tuple[Calibration | None, Conformal]:
        calibration = Calibration.fit(*stopping, settings.sharpness) if settings.is_calibrated else None
        diffused, own, labels = held_out
        probabilities = replace(share.model, calibration=calibration).posterior(diffused, own).probabilities
        return calibration, Conformal(probabilities.gather(1, labels[:, None])[:, 0], labels)

    calibration, conformal = group.on_leader(fit)
    return replace(share, model=replace(share.model, calibration=calibration, conformal=conformal)), encoded


def _on_leader(share: Share, own_counts: Tensor, nodes: np.ndarray, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """The diffused and the own pseudo-counts of `nodes`, and their labels."""
    diffusion = share.ppr.operator.diffusion(nodes, share.placement)
    at_sources, at_targets = (own_counts[share.rows(some)] for some in (diffusion.sources, diffusion.targets))
    parts = (counts.cpu().numpy() for counts in (diffusion(at_sources), at_targets))
    diffused, own = map(torch.from_numpy, share.placement.group.collect(diffusion.targets, *parts))
    return diffused, own, torch.from_numpy(targets.index[nodes]).long()
