"""The method's formulas, dense and in float64. Nothing here uses the package."""

import math

import numpy as np
import torch
from torch.nn.functional import softplus


def adjacency(edges, nodes):
    matrix = np.eye(nodes)
    for source, target in np.asarray(edges, int).reshape(2, -1).T:
        matrix[source, target] = matrix[target, source] = 1
    return matrix


def weighted_adjacency(edges, weights, nodes):
    matrix = np.zeros((nodes, nodes))
    for (source, target), weight in zip(np.asarray(edges).T, weights, strict=True):
        if source != target:
            matrix[source, target] += weight
            matrix[target, source] += weight
    return matrix + np.diag([row[row > 0].mean() if row.any() else 1 for row in matrix])


def ppr(matrix, teleport):
    walk = matrix / matrix.sum(1, keepdims=True)
    return teleport * np.linalg.inv(np.eye(len(matrix)) - (1 - teleport) * walk)


def power_ppr(matrix, teleport, steps):
    scale = matrix.sum(1) ** -0.5
    step = (1 - teleport) * scale[:, None] * matrix * scale
    powers = [np.linalg.matrix_power(step, power) for power in range(steps + 1)]
    return teleport * sum(powers[:-1]) + powers[-1]


def radial_layer(z, centre, a, a_plus_b):
    """The moved points, and the log-determinant."""
    b, offset = a_plus_b - a, z - centre
    h = 1 / (a + offset.norm(dim=-1))
    return z + (b * h)[..., None] * offset, (z.shape[-1] - 1) * torch.log1p(b * h) + torch.log1p(a * b * h**2)


def flow_log_density(z, centre, a, a_plus_b, mean=0):
    z, log_det = z[:, None], 0
    for layer in zip(centre, a, a_plus_b, strict=True):
        z, term = radial_layer(z, *layer)
        log_det = log_det + term
    return log_det - 0.5 * ((z - mean).square().sum(-1) + z.shape[-1] * math.log(2 * math.pi))


def feature_counts(weights, x, sharpness=1):
    """From a network's state dict, without dropout."""
    layers = sum(name.endswith(".bias") for name in weights)
    for depth in range(layers):
        x = x.relu() if depth else x
        x = x @ weights[f"encoder.layers.{depth}.weight"].T + weights[f"encoder.layers.{depth}.bias"]
    flows = weights["flows.centre"], softplus(weights["flows.raw_a"]), softplus(weights["flows.raw_b"])
    log_budget = x.shape[1] / 2 * math.log(4 * math.pi)
    log_counts = flow_log_density(x, *flows, weights.get("flows.mean", 0)) + weights["class_share"].log() + log_budget
    if "flows.mean" not in weights:
        return log_counts.clamp(-30, 30).exp()
    shares = log_counts.exp() ** (1 / sharpness)
    return shares / shares.sum(1, keepdim=True) * 200 * shares.shape[1] * log_counts.exp().sum(1, keepdim=True) ** 0.025


def loss(alpha, labels, entropy_weight):
    expected_nll = alpha.sum(1).digamma() - alpha[torch.arange(len(labels)), labels].digamma()
    return (expected_nll - entropy_weight * torch.distributions.Dirichlet(alpha).entropy()).sum()


def in_float64(network):
    return {name: tensor.detach().cpu().double().requires_grad_() for name, tensor in network.state_dict().items()}
