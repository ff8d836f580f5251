"""The baseline: a Graph Posterior Network as a competent PyTorch user would write it. It shares no code with ours."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from gpn_dgl.settings import Settings

POWER_STEPS = 5
_EXACT_ENTROPY_BELOW = 1e4


def normalised_adjacency(edges: np.ndarray, nodes: int, device: torch.device) -> Tensor:
    given = sp.coo_matrix((np.ones(edges.shape[1]), tuple(edges)), (nodes, nodes))
    simple = ((given + given.T + sp.eye(nodes)) > 0).astype(np.float64).tocsr()
    scale = sp.diags(np.asarray(simple.sum(1)).ravel() ** -0.5)
    matrix = (scale @ simple @ scale).tocsr()
    return torch.sparse_csr_tensor(
        matrix.indptr, matrix.indices, matrix.data, matrix.shape, dtype=torch.float32, device=device
    )


class _SymmetricProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Tensor, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ dense

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix @ grad.contiguous()


def diffuse(adjacency: Tensor, counts: Tensor, teleport: float) -> Tensor:
    diffused = counts
    for _ in range(POWER_STEPS):
        diffused = torch.lerp(_SymmetricProduct.apply(adjacency, diffused), counts, teleport)
    return diffused


class FeatureCounts(nn.Module):
    log_budget: Tensor

    def __init__(self, features: int, class_share: Tensor, settings: Settings) -> None:
        super().__init__()
        widths, latent = [features, *settings.hidden], settings.latent
        hidden = [(nn.Linear(*pair), nn.ReLU(), nn.Dropout(settings.dropout)) for pair in pairwise(widths)]
        self.encoder = nn.Sequential(*(part for layer in hidden for part in layer), nn.Linear(widths[-1], latent))
        shape, bound = (settings.flow_layers, len(class_share)), latent**-0.5
        self.centre, self.raw_a, self.raw_b = (
            nn.Parameter(torch.empty(size).uniform_(-bound, bound)) for size in ((*shape, latent), shape, shape)
        )
        self.register_buffer("log_budget", class_share.log() + 0.5 * latent * math.log(4 * math.pi))

    def forward(self, features: Tensor) -> Tensor:
        z, log_det, latent = self.encoder(features)[:, None], 0.0, self.centre.shape[-1]
        for centre, a, a_plus_b in zip(self.centre, softplus(self.raw_a), softplus(self.raw_b), strict=True):
            offset = z - centre
            h = 1 / (a + offset.norm(dim=-1))
            gain = (a_plus_b - a) * h
            log_det = log_det + (latent - 1) * gain.log1p() + (gain * a * h).log1p()
            z = z + gain[..., None] * offset
        log_density = log_det - 0.5 * (z.square().sum(-1) + latent * math.log(2 * math.pi))
        return (log_density + self.log_budget).clamp(-30, 30).exp()


def bayesian_loss(alpha: Tensor, labels: Tensor, entropy_weight: float) -> Tensor:
    total, classes = alpha.sum(1), alpha.shape[1]
    expected_nll = total.digamma() - alpha.gather(1, labels[:, None]).squeeze(1).digamma()
    exact = (
        (alpha.lgamma() - (alpha - 1) * alpha.digamma()).sum(1) - total.lgamma() + (total - classes) * total.digamma()
    )
    asymptotic = (
        0.5 * ((classes - 1) * (1 + math.log(2 * math.pi)) + alpha.log().sum(1)) - (classes - 0.5) * total.log()
    )
    return (expected_nll - entropy_weight * torch.where(total < _EXACT_ENTROPY_BELOW, exact, asymptotic)).sum()
