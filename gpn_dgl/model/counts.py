"""From log pseudo-counts to pseudo-counts, within float32's range."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_LIMIT = 30.0


class _ClampedExp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, log_counts: Tensor) -> Tensor:
        counts = log_counts.clamp(-_LIMIT, _LIMIT).exp_()
        context.save_for_backward(log_counts, counts)
        return counts

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> Tensor:
        log_counts, counts = context.saved_tensors
        grad = torch.ops.aten.threshold_backward(grad * counts, log_counts, -_LIMIT)
        return torch.where(log_counts < _LIMIT, grad, grad.clamp(min=0), out=grad)


def clamped_exp(log_counts: Tensor) -> Tensor:
    """exp(clamp(log_counts, ±30)). Above the limit, a gradient that would lower the count still passes.

    A wide latent space starts with every count up there, and under the plain clamp it would never learn.
    """
    return _ClampedExp.apply(log_counts)
