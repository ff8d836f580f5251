"""ReLU and hashed dropout in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from gpn_dgl.kernels import formulas

_HASH_FIRST = tl.constexpr(formulas.HASH_FIRST)
_HASH_SECOND = tl.constexpr(formulas.HASH_SECOND)
_HASH_UNIT_STEP = tl.constexpr(formulas.HASH_UNIT_STEP)


def sizes(width: int) -> dict[str, int]:
    units = min(256, triton.next_power_of_2(width))
    return {"WIDTH": width, "ROWS": 4096 // units, "UNITS": units}


def relu_dropout(values: Tensor, node_ids: Tensor, key: int, threshold: int) -> None:
    constants = sizes(values.shape[1])
    grid = triton.cdiv(len(values), constants["ROWS"]), triton.cdiv(values.shape[1], constants["UNITS"])
    relu_dropout_kernel[grid](values, node_ids, key, threshold, len(values), **constants)


@triton.jit
def _scramble(bits: tl.tensor) -> tl.tensor:
    bits = (bits ^ (bits >> 16)) * _HASH_FIRST
    bits = (bits ^ (bits >> 13)) * _HASH_SECOND
    return bits ^ (bits >> 16)


@triton.jit(do_not_specialize=["key", "threshold", "nodes"])
def relu_dropout_kernel(
    values: tl.tensor,
    node_ids: tl.tensor,
    key: tl.tensor,
    threshold: tl.tensor,
    nodes: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    unit = tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :]
    inside = (row < nodes) & (unit < WIDTH)
    node = tl.load(node_ids + row, mask=row < nodes, other=0).to(tl.uint32)
    node_hash = _scramble(_scramble(node) ^ key.to(tl.uint32))
    draw = _scramble(node_hash + unit.to(tl.uint32) * _HASH_UNIT_STEP)
    value = tl.load(values + row * WIDTH + unit, mask=inside, other=0.0)
    kept = ((draw >> 1).to(tl.int32) >= threshold) & (value.to(tl.float32) > 0)
    tl.store(values + row * WIDTH + unit, tl.where(kept, value, tl.zeros_like(value)), mask=inside)
