"""Latent points in a plane, for pictures."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad


def on_main_axes(points: Tensor) -> Tensor:
    points = pad(points.double() - points.median(0).values, (0, 1))  # a second axis, if there is one only
    directions = normalize(points)  # so that a far point does not decide the axes
    return points @ torch.linalg.eigh(directions.T @ directions).eigenvectors[:, [-1, -2]]
