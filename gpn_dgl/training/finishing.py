"""What is fitted once the network is trained. All workers do it together, and end with the same model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.targets import Targets
from gpn_dgl.model.calibration import Calibration
from gpn_dgl.model.conformal import Conformal
from gpn_dgl.training.familiar import fitted_familiarity
from gpn_dgl.training.share import Share
from gpn_dgl.training.sources import Sources

_SAMPLE_COUNTS = 1 << 18  # more would not move the two numbers that are fitted to them


@torch.no_grad()
def finished(share: Share, targets: Targets) -> Share:
    settings, group = share.model.settings, share.placement.group
    share.model.network.eval()
    if settings.is_calibrated:
        share = replace(share, model=replace(share.model, familiarity=fitted_familiarity(share, targets)))
    elif not len(targets.held_out):
        return share

    own_counts = Sources(share, share.placement.nodes, torch.float32, resident_rows=0).counts()
    fitting = sample_of(targets.stopping, _SAMPLE_COUNTS // len(targets.classes))
    (diffused, own, labels), held_out = (
        _on_leader_with_labels(share, own_counts, nodes, targets) for nodes in (fitting, targets.held_out)
    )

    def fit() -> tuple[Calibration | None, Conformal]:
        calibration = Calibration.fit(diffused, own, labels, settings.sharpness) if settings.is_calibrated else None
        probabilities = replace(share.model, calibration=calibration).posterior(*held_out[:2]).probabilities
        return calibration, Conformal(probabilities.gather(1, held_out[2][:, None])[:, 0])

    calibration, conformal = group.on_leader(fit)
    return replace(share, model=replace(share.model, calibration=calibration, conformal=conformal))


def _on_leader_with_labels(share: Share, own_counts: Tensor, nodes: np.ndarray, targets: Targets) -> list[Tensor]:
    """The diffused and the own pseudo-counts of `nodes`."""
    diffusion = share.ppr.operator.diffusion(nodes, share.placement)
    at_sources, own = (own_counts[share.rows(some)] for some in (diffusion.sources, diffusion.targets))
    counts = share.placement.group.collect(diffusion.targets, diffusion(at_sources).cpu().numpy(), own.cpu().numpy())
    return [*map(torch.from_numpy, counts), torch.from_numpy(targets.index[nodes]).long()]
