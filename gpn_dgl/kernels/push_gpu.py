"""Forward push in Triton.

A program is one warp with scratch arrays of its own. It pushes one node at a time, in the CPU kernel's order, with
a lane for each neighbour. Neighbours are distinct, so nothing is atomic and the result is repeatable. Lanes talk
through global memory, which is what the barriers are for.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.triton_tools_gpu import ONE_WARP, device_function, resident_programs

_SCRATCH_BYTES_PER_NODE = 16
_SCRATCH_SHARE_OF_FREE_MEMORY = 0.25

_pushed_mass = device_function(formulas.pushed_mass)
_VISITED = tl.constexpr(formulas.VISITED)
_LANES = tl.constexpr(32)
_LARGEST_ID = tl.constexpr(2**31 - 1)
_LARGEST_KEY = tl.constexpr(2**63 - 1)


def sizes(top_k: int) -> dict[str, int]:
    return {"TOP_K": top_k, "SLOTS": triton.next_power_of_2(top_k)}


def push(
    indptr: Tensor,
    indices: Tensor,
    degrees: Tensor,
    sources: Tensor,
    tolerances: Tensor,
    teleport: float,
    nodes: Tensor,
    weights: Tensor,
    unsettled: Tensor,
) -> None:
    device, count = degrees.device, len(degrees)
    programs = min(len(sources), resident_programs(device, 32))
    if device.type == "cuda":
        room = _SCRATCH_SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
        programs = max(1, min(programs, int(room / (_SCRATCH_BYTES_PER_NODE * count))))
    masses = torch.zeros(programs, 2, count, dtype=torch.float32, device=device)
    lists = torch.empty(programs, 2, count, dtype=torch.int32, device=device)
    inputs = indptr, indices, degrees, sources, tolerances, teleport, count, len(sources)
    push_kernel[(programs,)](*inputs, masses, lists, nodes, weights, unsettled, **sizes(nodes.shape[1]), **ONE_WARP)


@triton.jit
def _append(ring: tl.tensor, length: tl.tensor, capacity: tl.tensor, nodes: tl.tensor, chosen: tl.tensor) -> tl.tensor:
    """Writes the chosen nodes from place `length` on, which is below twice the capacity, and returns how many."""
    flags = chosen.to(tl.int32)
    place = length.to(tl.int64) + tl.cumsum(flags, 0) - 1
    tl.store(ring + tl.where(place >= capacity, place - capacity, place), nodes, mask=chosen)
    return tl.sum(flags, 0)


@triton.jit
def _keep_largest(best: tl.tensor, keys: tl.tensor) -> tl.tensor:
    largest, least = tl.max(keys, 0), tl.min(best, 0)
    while largest > least:
        best = tl.where(best == least, largest, best)
        keys = tl.where(keys == largest, -_LARGEST_KEY, keys)
        largest, least = tl.max(keys, 0), tl.min(best, 0)
    return best


@triton.jit(do_not_specialize=["count", "rows"])
def push_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    degrees: tl.tensor,
    sources: tl.tensor,
    tolerances: tl.tensor,
    teleport: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    masses: tl.tensor,
    lists: tl.tensor,
    nodes: tl.tensor,
    weights: tl.tensor,
    unsettled: tl.tensor,
    TOP_K: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    residual, queue = masses + 2 * row * count, lists + 2 * row * count
    passed, reached = residual + count, queue + count
    lane, slot = tl.arange(0, _LANES), tl.arange(0, SLOTS)

    while row < rows:
        source, tolerance = tl.load(sources + row), tl.load(tolerances + row)
        tl.store(residual + source, 1.0)
        tl.store(queue, source)
        tl.store(reached, source)
        head, waiting, reached_count = tl.full([], 0, tl.int64), tl.full([], 1, tl.int32), tl.full([], 1, tl.int32)
        tl.debug_barrier()

        while waiting > 0:
            node = tl.load(queue + head)
            head = tl.where(head + 1 == count, 0, head + 1)
            waiting -= 1
            mass, share = _pushed_mass(tl.load(residual + node), tl.load(degrees + node), teleport)
            mass += tl.load(passed + node)
            entry, end = tl.load(indptr + node), tl.load(indptr + node + 1)
            tl.debug_barrier()
            tl.store(passed + node, mass)
            tl.store(residual + node, _VISITED)
            while entry < end:
                neighbour = tl.load(indices + entry + lane, mask=entry + lane < end, other=0)
                live = (entry + lane < end) & (neighbour != node)
                before = tl.load(residual + neighbour, mask=live, other=0.0)
                limit = tolerance * tl.load(degrees + neighbour, mask=live, other=0.0)
                after = before + share
                tl.store(residual + neighbour, after, mask=live)
                reached_count += _append(reached, reached_count, count, neighbour, live & (before == 0) & (after > 0))
                waiting += _append(queue, head + waiting, count, neighbour, live & (before < limit) & (after >= limit))
                entry += _LANES
            tl.debug_barrier()

        # A key orders by weight, then by lower id. Empty slots hold distinct negative keys.
        best = tl.where(slot < TOP_K, -1 - slot.to(tl.int64), _LARGEST_KEY)
        settled = tl.zeros([_LANES], tl.float32)
        start = tl.full([], 0, tl.int64)
        while start < reached_count:
            listed = start + lane < reached_count
            found = tl.load(reached + start + lane, mask=listed, other=0)
            held = tl.load(residual + found, mask=listed, other=0.0) + tl.load(passed + found, mask=listed, other=0.0)
            tl.store(residual + found, 0.0, mask=listed)
            tl.store(passed + found, 0.0, mask=listed)
            settled += teleport * held
            keys = ((teleport * held).to(tl.int32, bitcast=True).to(tl.int64) << 32) | (found ^ _LARGEST_ID)
            best = _keep_largest(best, tl.where(listed, keys, -_LARGEST_KEY))
            start += _LANES

        filled = (slot < TOP_K) & (best >= 0)
        tl.store(nodes + row * TOP_K + slot, best.to(tl.int32) ^ _LARGEST_ID, mask=filled)
        tl.store(weights + row * TOP_K + slot, (best >> 32).to(tl.int32).to(tl.float32, bitcast=True), mask=filled)
        tl.store(unsettled + row, tl.maximum(1.0 - tl.sum(settled, 0), 0.0))
        tl.debug_barrier()
        row += tl.num_programs(0)
