"""Log densities under per-class radial flows, fused forward and backward.

The kernels follow the offset u = z - centre rather than z: a layer is then u ← stretch·u + shift, one multiply-add
for each coordinate. The backward pass recomputes the layers, so nothing of size nodes x classes x width is stored.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from gpn_dgl.kernels.backend import kernels_for

_FARTHEST = 1e15  # squares stay finite in float32


class _RadialFlow(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        context.save_for_backward(*inputs)
        z, shift, a, s = (tensor.detach() for tensor in inputs)
        out = z.new_empty(len(z), len(a))
        if len(z):
            with kernels_for("flow", z.device) as kernels:
                kernels.forward(z, shift, a, s, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, ...]:
        z, shift, a, s = inputs = [tensor.detach() for tensor in context.saved_tensors]
        if not len(z):
            return tuple(map(torch.zeros_like, inputs))
        with kernels_for("flow", z.device) as kernels:
            grad_z, partial_sums = kernels.backward(z, shift, a, s, grad.detach().contiguous())
        grad_shift, grad_a, grad_s = partial_sums.sum(0).split([shift[0].numel(), a.shape[1], a.shape[1]], dim=1)
        return grad_z, grad_shift.view_as(shift), grad_a, grad_s


def flow_log_density(z: Tensor, centre: Tensor, a: Tensor, a_plus_b: Tensor, mean: Tensor | None = None) -> Tensor:
    """log p(z | class), nodes x classes, computed in float32.

    `z` is nodes x width and `centre` layers x classes x width; `a` and `a_plus_b` are layers x classes and positive.
    `mean`, classes x width, is that of the normal density after the last layer, or else the origin.
    """
    centres = pad(centre.transpose(0, 1), (0, 0, 1, 1))  # the path starts at the origin, and ends at the mean
    if mean is not None:
        centres[:, -1] = mean
    inputs = z.clamp(-_FARTHEST, _FARTHEST), centres[:, :-1] - centres[:, 1:], a.T, a_plus_b.T
    unnormalised = _RadialFlow.apply(*(tensor.float().contiguous() for tensor in inputs))
    return unnormalised - 0.5 * z.shape[1] * math.log(2 * math.pi)
