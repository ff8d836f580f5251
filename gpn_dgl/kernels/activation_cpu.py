"""ReLU and hashed dropout in numba."""

import torch
from numba import njit, prange
from numpy import ndarray, uint32
from torch import Tensor

from gpn_dgl.jit import compiled
from gpn_dgl.kernels.formulas import HASH_FIRST, HASH_SECOND, HASH_UNIT_STEP


def relu_dropout(values: Tensor, node_ids: Tensor, key: int, threshold: int) -> None:
    # numba has no bfloat16, but a float of any width is positive when its bits are as an integer.
    bits = values.view(getattr(torch, f"int{8 * values.element_size()}"))
    _relu_dropout(bits.numpy(), node_ids.numpy(), key, threshold)


@njit(inline="always")
def _scramble(bits: uint32) -> uint32:
    bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(HASH_FIRST))
    bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(HASH_SECOND))
    return uint32(bits ^ (bits >> uint32(16)))


@compiled(parallel=True)
def _relu_dropout(bits: ndarray, node_ids: ndarray, key: int, threshold: int) -> None:
    for row in prange(len(bits)):
        node_hash = _scramble(uint32(_scramble(uint32(node_ids[row])) ^ uint32(key)))
        for unit in range(bits.shape[1]):
            draw = _scramble(uint32(node_hash + uint32(unit) * uint32(HASH_UNIT_STEP)))
            kept = uint32(draw >> uint32(1)) >= uint32(threshold)
            bits[row, unit] = bits[row, unit] if kept & (bits[row, unit] > 0) else 0
