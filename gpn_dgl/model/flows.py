"""One stack of radial layers for each class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from gpn_dgl.kernels.flow import flow_log_density

_MEANS_RADIUS = 3.0


class RadialFlows(nn.Module):
    """Gives log p(z | class), nodes x classes.

    With a = softplus(raw_a), b = softplus(raw_b) - a and h = 1/(a + ‖z - centre‖), a layer maps z to
    z + b·h·(z - centre). The density is the standard normal one after the last layer, times the Jacobians.

    Flows that start `apart` have a mean for each class's normal density, and layers that begin as the identity.
    """

    def __init__(self, classes: int, latent: int, layers: int, apart: bool = False) -> None:
        super().__init__()
        bound = latent**-0.5
        self.centre = nn.Parameter(torch.empty(layers, classes, latent).uniform_(-bound, bound))
        self.raw_a = nn.Parameter(torch.empty(layers, classes).uniform_(-bound, bound))
        self.raw_b = nn.Parameter(torch.empty(layers, classes).uniform_(-bound, bound))
        self.mean = nn.Parameter(_spread_points(classes, latent)) if apart else None
        if apart:
            nn.init.zeros_(self.raw_a)
            nn.init.zeros_(self.raw_b)

    def forward(self, z: Tensor) -> Tensor:
        return flow_log_density(z, self.centre, softplus(self.raw_a), softplus(self.raw_b), self.mean)


def _spread_points(count: int, width: int) -> Tensor:
    """The corners of a regular simplex, if it fits into the width."""
    corners = nn.init.orthogonal_(torch.empty(count, width))
    return _MEANS_RADIUS * normalize(corners - corners.mean(0))
