"""ReLU and dropout in one pass, with a mask hashed from the node's id: it is the same on any worker or device."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gpn_dgl.kernels.backend import kernels_for


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, node_ids: Tensor, key: int, rate: float) -> Tensor:
        if len(values):
            with kernels_for("activation", values.device) as kernels:
                kernels.relu_dropout(values.detach(), node_ids, key, int(rate * 2**31))
        context.mark_dirty(values)
        context.save_for_backward(values)
        return values

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return torch.ops.aten.threshold_backward(grad, *context.saved_tensors, 0), None, None, None


def relu_dropout_(values: Tensor, node_ids: Tensor, key: int, rate: float) -> Tensor:
    """In place, zeroes the negative entries and a share `rate` of the others. The survivors are not rescaled.

    `values` is contiguous, with a row for each of `node_ids`. Each `key` below 2^31 gives another mask.
    """
    return _ReluDropout.apply(values, node_ids, key, rate)
