"""One stack of radial layers for each class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from gpn_dgl.kernels.flow import flow_log_density


class RadialFlows(nn.Module):
    """Gives log p(z | class), nodes x classes.

    With a = softplus(raw_a), b = softplus(raw_b) - a and h = 1/(a + ‖z - centre‖), a layer maps z to
    z + b·h·(z - centre). The density is the standard normal one after the last layer, times the Jacobians.
    """

    def __init__(self, classes: int, latent: int, layers: int) -> None:
        super().__init__()
        bound = latent**-0.5
        self.centre = nn.Parameter(torch.empty(layers, classes, latent).uniform_(-bound, bound))
        self.raw_a = nn.Parameter(torch.empty(layers, classes).uniform_(-bound, bound))
        self.raw_b = nn.Parameter(torch.empty(layers, classes).uniform_(-bound, bound))

    def forward(self, z: Tensor) -> Tensor:
        return flow_log_density(z, self.centre, softplus(self.raw_a), softplus(self.raw_b))
