"""A dense layer, by the fastest route that the hardware has."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import conv2d, linear

_CPU = torch.cpu.get_capabilities()
# torch gives float32 products to MKL, which leaves AMD's AVX-512 idle, and convolutions to oneDNN, which uses it.
_CONVOLUTIONS_ARE_FASTER = bool(_CPU.get("avx512_f")) and "AMD" in _CPU.get("cpu_name", "")
_IMAGES = 16  # with fewer, torch does not call oneDNN on one thread
_LEAST_PRODUCTS = 1 << 23  # below this, oneDNN's set-up costs more than it saves


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(_CPU.get("avx512_bf16"))


def dense_library(device: torch.device) -> str:
    """What does large float32 products."""
    if device.type == "cuda":
        return "cuBLAS"
    return "oneDNN" if _CONVOLUTIONS_ARE_FASTER else "MKL" if torch.backends.mkl.is_available() else "BLAS"


def _as_images(rows: Tensor) -> Tensor:
    return rows.contiguous().view(_IMAGES, -1, 1, rows.shape[1]).permute(0, 3, 1, 2)


def _as_rows(images: Tensor) -> Tensor:
    # Detached, or autograd would take it for a view and forbid the activation in place.
    return images.permute(0, 2, 3, 1).reshape(-1, images.shape[1]).contiguous().detach()


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _as_rows(conv2d(_as_images(inputs), weight[:, :, None, None], bias))

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        inputs, weight = context.saved_tensors
        one_by_one = {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1], "output_padding": [0, 0]}
        grad_inputs, grad_weight, grad_bias = torch.ops.aten.convolution_backward(
            _as_images(grad),
            _as_images(inputs),
            weight[:, :, None, None],
            bias_sizes=[len(weight)],
            transposed=False,
            groups=1,
            output_mask=[context.needs_input_grad[0], True, True],
            **one_by_one,
        )
        return _as_rows(grad_inputs) if context.needs_input_grad[0] else None, grad_weight[:, :, 0, 0], grad_bias


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`inputs @ weight.T + bias`, in the dtype of `inputs`."""
    weight, bias = weight.to(inputs.dtype), bias.to(inputs.dtype)
    if inputs.is_cpu and inputs.dtype == torch.bfloat16 and not has_bfloat16(inputs.device):
        return affine(inputs.float(), weight, bias).bfloat16()  # torch's own emulation is 20 times slower
    large = len(inputs) % _IMAGES == 0 and len(inputs) * weight.numel() >= _LEAST_PRODUCTS
    if _CONVOLUTIONS_ARE_FASTER and large and inputs.is_cpu and inputs.dtype == torch.float32:
        return _Convolution.apply(inputs, weight, bias)
    return linear(inputs, weight, bias)
