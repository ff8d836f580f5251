"""Two numbers, fitted on validation nodes, that turn diffused pseudo-counts into calibrated ones."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gpn_dgl.model.dirichlet import Dirichlet

_MOST_OWN_WEIGHT = 0.95  # so that evidence still arrives wherever Π is positive
_POWER_RANGE = 16.0  # as a factor either way
# The weights of priors that keep a handful of nodes from deciding much:
_OWN_WEIGHT_PENALTY, _POWER_PENALTY = 4.0, 2.0


@dataclass(frozen=True)
class Calibration:
    """Mixes a node's own counts into the diffused ones, and sharpens the class shares of the sum.

    Where neighbours say little about a node's class, `own_weight` nears 1.
    """

    own_weight: float
    power: float

    def __call__(self, diffused: Tensor, own: Tensor) -> Dirichlet:
        return _posterior(diffused, own, self.own_weight, self.power)

    @classmethod
    def fit(cls, diffused: Tensor, own: Tensor, labels: Tensor, sharpness: float) -> "Calibration":
        """By the least cross-entropy, starting from the `sharpness` that the network was trained with."""
        from scipy.optimize import minimize  # slow to import, and prediction does without

        diffused, own = diffused.double(), own.double()

        @torch.enable_grad()
        def loss_and_gradient(point: list[float]) -> tuple[float, list[float]]:
            own_weight, log_factor = both = torch.tensor(point, requires_grad=True)
            loss = _posterior(diffused, own, own_weight, sharpness * log_factor.exp()).nll(labels).sum()
            loss = loss + _OWN_WEIGHT_PENALTY * own_weight**2 + _POWER_PENALTY * log_factor**2
            return loss.item() / (1 + len(labels)), (torch.autograd.grad(loss, both)[0] / (1 + len(labels))).tolist()

        bounds = (0, _MOST_OWN_WEIGHT), (-math.log(_POWER_RANGE), math.log(_POWER_RANGE))
        own_weight, log_factor = minimize(loss_and_gradient, [0.0, 0.0], jac=True, bounds=bounds, tol=1e-10).x
        return cls(float(own_weight), sharpness * math.exp(log_factor))


def _posterior(diffused: Tensor, own: Tensor, own_weight: float | Tensor, power: float | Tensor) -> Dirichlet:
    return Dirichlet(diffused.lerp(own, own_weight)).sharpened(power)
