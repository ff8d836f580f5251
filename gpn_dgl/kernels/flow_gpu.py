"""The radial flows in Triton. A program is one warp, which keeps a tile of nodes in registers through all layers.

The kernels take z as width x nodes. Triton then gives each thread a whole node, and a radius needs no shuffle.
"""

import triton
import triton.language as tl
from torch import Tensor

from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.triton_tools_gpu import ONE_WARP, device_function, resident_programs

_TILE_VALUES = 512  # 16 a thread, so that the backward pass can hold ten layers of them in registers

_factors = device_function(formulas.radial_factors)
_gradients = device_function(formulas.radial_gradients)
_LAYERS_PER_LOG = tl.constexpr(formulas.LAYERS_PER_LOG)
_SMALLEST_RADIUS = tl.constexpr(formulas.SMALLEST_RADIUS)


def sizes(width: int, classes: int, layers: int) -> dict[str, int]:
    padded = triton.next_power_of_2(width)
    tile = max(1, min(32, _TILE_VALUES // padded))
    return {"WIDTH": width, "CLASSES": classes, "LAYERS": layers, "PADDED": padded, "TILE": tile}


def forward(z: Tensor, shift: Tensor, a: Tensor, s: Tensor, out: Tensor) -> None:
    constants = sizes(z.shape[1], *a.shape)
    forward_kernel[(triton.cdiv(len(z), constants["TILE"]),)](
        z.T.contiguous(), shift, a, s, out, len(z), **constants, **ONE_WARP
    )


def backward(z: Tensor, shift: Tensor, a: Tensor, s: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of z, and for each program and class the gradients of shift, a and s in one row."""
    constants = sizes(z.shape[1], *a.shape)
    programs = min(triton.cdiv(len(z), constants["TILE"]), resident_programs(z.device, 8))
    grad_z = z.new_empty(z.T.shape)
    partial_sums = z.new_zeros(programs, len(a), shift[0].numel() + 2 * a.shape[1])
    backward_kernel[(programs,)](
        z.T.contiguous(), shift, a, s, grad, grad_z, partial_sums, len(z), **constants, **ONE_WARP
    )
    return grad_z.T, partial_sums


@triton.jit
def _shift(shift: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr, PADDED: tl.constexpr) -> tl.tensor:
    axis = tl.arange(0, PADDED)
    return tl.load(shift + row * WIDTH + axis, mask=axis < WIDTH, other=0.0)[:, None]


@triton.jit(do_not_specialize=["nodes"])
def forward_kernel(
    z: tl.tensor,
    shift: tl.tensor,
    a: tl.tensor,
    s: tl.tensor,
    out: tl.tensor,
    nodes: tl.tensor,
    WIDTH: tl.constexpr,
    CLASSES: tl.constexpr,
    LAYERS: tl.constexpr,
    PADDED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    node = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    axis = tl.arange(0, PADDED).to(tl.int64)[:, None]
    latent = tl.load(z + axis * nodes + node, mask=(node < nodes) & (axis < WIDTH), other=0.0)
    for c in range(CLASSES):
        offset = latent + _shift(shift, c * (LAYERS + 1), WIDTH, PADDED)
        log_det = tl.zeros([TILE], tl.float32)
        for first in tl.static_range(0, LAYERS, _LAYERS_PER_LOG):
            across_product = tl.full([TILE], 1.0, tl.float32)
            along_product = tl.full([TILE], 1.0, tl.float32)
            for layer in tl.static_range(first, min(first + _LAYERS_PER_LOG, LAYERS)):
                radius = tl.sqrt(tl.sum(offset * offset, 0))
                across, along = _factors(radius, tl.load(a + c * LAYERS + layer), tl.load(s + c * LAYERS + layer))
                across_product *= across
                along_product *= along
                offset = across * offset + _shift(shift, c * (LAYERS + 1) + layer + 1, WIDTH, PADDED)
            log_det += (WIDTH - 1) * tl.log(across_product) + tl.log(along_product)
        tl.store(out + node * CLASSES + c, log_det - 0.5 * tl.sum(offset * offset, 0), mask=node < nodes)


@triton.jit
def _add_column_sums(sums: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr, PADDED: tl.constexpr) -> None:
    axis = tl.arange(0, PADDED)
    tl.atomic_add(sums + axis, tl.sum(values, 1), mask=axis < WIDTH, sem="relaxed")


@triton.jit(do_not_specialize=["nodes"])
def backward_kernel(
    z: tl.tensor,
    shift: tl.tensor,
    a: tl.tensor,
    s: tl.tensor,
    grad: tl.tensor,
    grad_z: tl.tensor,
    partial_sums: tl.tensor,
    nodes: tl.tensor,
    WIDTH: tl.constexpr,
    CLASSES: tl.constexpr,
    LAYERS: tl.constexpr,
    PADDED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    axis = tl.arange(0, PADDED).to(tl.int64)[:, None]
    start = program * TILE
    while start < nodes:
        node = start + tl.arange(0, TILE)
        cell, inside = axis * nodes + node, (node < nodes) & (axis < WIDTH)
        latent = tl.load(z + cell, mask=inside, other=0.0)
        grad_latent = tl.zeros([PADDED, TILE], tl.float32)
        for c in range(CLASSES):
            offsets: tl.tuple = (latent + _shift(shift, c * (LAYERS + 1), WIDTH, PADDED),)
            radii: tl.tuple = ()
            for layer in tl.static_range(LAYERS):
                radius = tl.sqrt(tl.sum(offsets[layer] * offsets[layer], 0))
                stretch, _ = _factors(radius, tl.load(a + c * LAYERS + layer), tl.load(s + c * LAYERS + layer))
                moved = stretch * offsets[layer] + _shift(shift, c * (LAYERS + 1) + layer + 1, WIDTH, PADDED)
                offsets += (moved,)
                radii += (radius,)

            # Only this program adds to this row, so the order of the additions is fixed.
            sums = partial_sums + (program * CLASSES + c) * ((LAYERS + 1) * WIDTH + 2 * LAYERS)
            weight = tl.load(grad + node * CLASSES + c, mask=node < nodes, other=0.0)
            grad_offset = -weight * offsets[LAYERS]
            for layer in tl.static_range(LAYERS - 1, -1, -1):
                _add_column_sums(sums + (layer + 1) * WIDTH, grad_offset, WIDTH, PADDED)
                layer_a, layer_s = tl.load(a + c * LAYERS + layer), tl.load(s + c * LAYERS + layer)
                stretch, _ = _factors(radii[layer], layer_a, layer_s)
                grad_log_across = tl.sum(grad_offset * offsets[layer], 0) * stretch + (WIDTH - 1) * weight
                grad_radius, grad_a, grad_s = _gradients(radii[layer], layer_a, layer_s, grad_log_across, weight)
                tl.atomic_add(sums + (LAYERS + 1) * WIDTH + layer, tl.sum(grad_a, 0), sem="relaxed")
                tl.atomic_add(sums + (LAYERS + 1) * WIDTH + LAYERS + layer, tl.sum(grad_s, 0), sem="relaxed")
                outward = grad_radius / (radii[layer] + _SMALLEST_RADIUS)
                grad_offset = stretch * grad_offset + outward * offsets[layer]
            _add_column_sums(sums, grad_offset, WIDTH, PADDED)
            grad_latent += grad_offset
        tl.store(grad_z + cell, grad_latent, mask=inside)
        start += tl.num_programs(0) * TILE
