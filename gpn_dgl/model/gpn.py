"""The Graph Posterior Network (Stadler et al. 2021) as a plain `nn.Module`."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gpn_dgl.data.features import Features
from gpn_dgl.errors import GpnError
from gpn_dgl.model.counts import clamped_exp
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.model.encoder import Encoder, Inputs, Noise, as_inputs
from gpn_dgl.model.flows import RadialFlows
from gpn_dgl.settings import Settings

_TEMPERING = 0.025
_EVIDENCE_FOR_EACH_CLASS = 200


class GPN(nn.Module):
    """Features → latent points → class densities → pseudo-counts → diffusion → a Dirichlet for each node.

    `class_counts` is the number of training nodes in each class. `settings` gives the sizes.

    >>> model = GPN(features=8, class_counts=[30, 10], settings=Settings(latent=4))
    >>> model(torch.randn(5, 8)).alpha.shape
    torch.Size([5, 2])
    """

    class_share: Tensor

    def __init__(
        self, features: int, class_counts: Sequence[float] | np.ndarray | Tensor, settings: Settings | None = None
    ) -> None:
        super().__init__()
        settings = settings or Settings()
        counts = torch.as_tensor(class_counts, dtype=torch.float64, device="cpu")
        if counts.ndim != 1 or not (counts > 0).all():
            raise GpnError(f"class_counts must hold a positive number for each class, not {counts.tolist()}")
        self.features = features
        self.encoder = Encoder([features, *settings.hidden, settings.latent], settings.dropout, settings.input_dropout)
        self.flows = RadialFlows(len(counts), settings.latent, settings.flow_layers, apart=settings.is_calibrated)
        self.is_tempered, self.sharpness = settings.is_calibrated, settings.sharpness
        self.register_buffer("class_share", (counts / counts.sum()).float())
        self.log_budget = 0.5 * settings.latent * math.log(4 * math.pi)
        if settings.budget == "per-class":
            self.log_budget += math.log(len(counts))

    def feature_counts(self, inputs: Inputs, noise: Noise | None = None, log_weights: Tensor | None = None) -> Tensor:
        """β_ft: each node's own pseudo-counts, without network effects, times its weight if it has one."""
        log_counts = self.flows(self.encoder(inputs, noise)) + (self.class_share.log() + self.log_budget)
        if self.is_tempered:
            # Densities span many powers of ten, so that one neighbour would outvote all the others.
            log_total = _TEMPERING * log_counts.logsumexp(1, keepdim=True)
            log_shares = (log_counts / self.sharpness).log_softmax(1)
            log_counts = log_shares + (log_total + math.log(_EVIDENCE_FOR_EACH_CLASS * len(self.class_share)))
        return clamped_exp(log_counts if log_weights is None else log_counts + log_weights[:, None])

    def posterior(self, counts: Tensor) -> Dirichlet:
        """From diffused pseudo-counts, before any calibration."""
        return Dirichlet(counts) if self.sharpness == 1 else Dirichlet(counts).sharpened(self.sharpness)

    def forward(
        self, inputs: Inputs, diffusion: Callable[[Tensor], Tensor] | None = None, noise: Noise | None = None
    ) -> Dirichlet:
        """Without `diffusion`, the posterior has no network effects. Without `noise`, dropout follows torch's seed."""
        counts = self.feature_counts(inputs, noise)
        return self.posterior(counts if diffusion is None else diffusion(counts))

    def inputs(self, features: Features, dtype: torch.dtype = torch.float32) -> Inputs:
        """Scaled features on the model's device. Sparse ones stay sparse, and in float32."""
        return as_inputs(features, self.class_share.device, dtype)
