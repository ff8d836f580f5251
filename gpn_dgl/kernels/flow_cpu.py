"""The radial flows in numba. Each SIMD lane is a node, and each thread takes chunks of nodes."""

import numpy as np
import torch
from numba import njit, prange
from numpy import ndarray
from torch import Tensor

from gpn_dgl.jit import compiled
from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.formulas import LAYERS_PER_LOG
from gpn_dgl.kernels.lanes import REGISTER, WIDTH, Lanes, accumulate, full, load, log, sqrt, store

_CHUNK = 512  # fixed, so that the gradients' rounding does not depend on the number of threads

_factors = njit(inline="always")(formulas.radial_factors)
_gradients = njit(inline="always")(formulas.radial_gradients)


def forward(z: Tensor, shift: Tensor, a: Tensor, s: Tensor, out: Tensor) -> None:
    _forward(*(tensor.numpy() for tensor in (z, shift, a, s, out)))


def backward(z: Tensor, shift: Tensor, a: Tensor, s: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of z, and for each chunk and class the gradients of shift, a and s in one row."""
    grad_z = torch.empty_like(z)
    partial_sums = z.new_empty(-(-len(z) // _CHUNK), len(a), shift[0].numel() + 2 * a.shape[1])
    _backward(*(tensor.numpy() for tensor in (z, shift, a, s, grad, grad_z, partial_sums)))
    return grad_z, partial_sums


@compiled()
def _scratch(rows: int) -> ndarray:
    """Zeroed rows of lanes that start on a cache line."""
    memory = np.zeros(rows * WIDTH + 16, np.float32)
    start = (-np.int64(memory.ctypes.data) % 64) // 4
    return memory[start : start + rows * WIDTH].reshape(rows, WIDTH)


@compiled()
def _to_lanes(values: ndarray) -> ndarray:
    """Row `tile * columns + column` of the result holds that column for one tile of nodes."""
    nodes, columns = values.shape
    rows = _scratch(-(-nodes // WIDTH) * columns)
    for node in range(nodes):
        for column in range(columns):
            rows[node // WIDTH * columns + column, node % WIDTH] = values[node, column]
    return rows


@compiled()
def _from_lanes(rows: ndarray, values: ndarray) -> None:
    nodes, columns = values.shape
    for node in range(nodes):
        for column in range(columns):
            values[node, column] = rows[node // WIDTH * columns + column, node % WIDTH]


@njit(inline="always")
def _move(source: ndarray, start: int, stretch: Lanes, shift: ndarray, target: ndarray, end: int) -> Lanes:
    """Writes stretch·u + shift, and returns its squared length."""
    squared = full(0)
    for axis in range(len(shift)):
        offset = stretch * load(source, start + axis) + shift[axis]
        store(target, end + axis, offset)
        squared += offset * offset
    return squared


@compiled(parallel=True)
def _forward(z: ndarray, shift: ndarray, a: ndarray, s: ndarray, out: ndarray) -> None:
    for chunk in prange(-(-len(z) // _CHUNK)):
        nodes = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        _forward_chunk(z[nodes], shift, a, s, out[nodes])


@compiled()
def _forward_chunk(z: ndarray, shift: ndarray, a: ndarray, s: ndarray, out: ndarray) -> None:
    (classes, layers), width, tiles = a.shape, z.shape[1], -(-len(z) // WIDTH)
    latent, offsets, result = _to_lanes(z), _scratch(width), _scratch(tiles * classes)
    for tile in range(tiles):
        for c in range(classes):
            squared = _move(latent, tile * width, full(1), shift[c, 0], offsets, 0)
            log_det = full(0)
            for first in range(0, layers, LAYERS_PER_LOG):
                across_product = along_product = full(1)
                for layer in range(first, min(first + LAYERS_PER_LOG, layers)):
                    across, along = _factors(sqrt(squared), a[c, layer], s[c, layer])
                    across_product *= across
                    along_product *= along
                    squared = _move(offsets, 0, across, shift[c, layer + 1], offsets, 0)
                log_det += (width - 1) * log(across_product) + log(along_product)
            store(result, tile * classes + c, log_det - 0.5 * squared)
    _from_lanes(result, out)


@compiled(parallel=True)
def _backward(
    z: ndarray, shift: ndarray, a: ndarray, s: ndarray, grad: ndarray, grad_z: ndarray, sums: ndarray
) -> None:
    for chunk in prange(len(sums)):
        nodes = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        _backward_chunk(z[nodes], shift, a, s, grad[nodes], grad_z[nodes], sums[chunk])


@compiled()
def _backward_chunk(
    z: ndarray, shift: ndarray, a: ndarray, s: ndarray, grad: ndarray, grad_z: ndarray, sums: ndarray
) -> None:
    (classes, layers), width, tiles = a.shape, z.shape[1], -(-len(z) // WIDTH)
    latent, weights, grad_latent = _to_lanes(z), _to_lanes(grad), _scratch(tiles * width)
    offsets, radii, stretches = _scratch((layers + 1) * width), _scratch(layers), _scratch(layers)
    grad_offset, lane_sums = _scratch(width), _scratch(sums.shape[1]).reshape(-1, REGISTER)
    last, a_sums, s_sums = layers * width, (layers + 1) * width, (layers + 1) * width + layers

    for c in range(classes):
        for tile in range(tiles):
            squared = _move(latent, tile * width, full(1), shift[c, 0], offsets, 0)
            for layer in range(layers):
                radius = sqrt(squared)
                stretch = _factors(radius, a[c, layer], s[c, layer])[0]
                store(radii, layer, radius)
                store(stretches, layer, stretch)
                squared = _move(offsets, layer * width, stretch, shift[c, layer + 1], offsets, (layer + 1) * width)

            weight = load(weights, tile * classes + c)
            stretch, outward = full(0), 0 - weight  # the gradient of -|z|²/2 is -z
            for layer in range(layers, 0, -1):
                grad_stretch = full(0)
                for axis in range(width):
                    row = layer * width + axis
                    value = outward * load(offsets, row)
                    if row < last:
                        value += stretch * load(grad_offset, axis)
                    store(grad_offset, axis, value)
                    accumulate(lane_sums, row, value)
                    grad_stretch += value * load(offsets, row - width)
                radius, stretch = load(radii, layer - 1), load(stretches, layer - 1)
                grad_log_across = grad_stretch * stretch + (width - 1) * weight
                grad_radius, grad_a, grad_s = _gradients(
                    radius, a[c, layer - 1], s[c, layer - 1], grad_log_across, weight
                )
                accumulate(lane_sums, a_sums + layer - 1, grad_a)
                accumulate(lane_sums, s_sums + layer - 1, grad_s)
                outward = grad_radius / (radius + formulas.SMALLEST_RADIUS)
            for axis in range(width):
                value = outward * load(offsets, axis) + stretch * load(grad_offset, axis)
                accumulate(lane_sums, axis, value)
                store(grad_latent, tile * width + axis, load(grad_latent, tile * width + axis) + value)

        for row in range(sums.shape[1]):
            sums[c, row] = 0
            for lane in range(REGISTER):
                sums[c, row] += lane_sums[row, lane]
                lane_sums[row, lane] = 0
    _from_lanes(grad_latent, grad_z)
