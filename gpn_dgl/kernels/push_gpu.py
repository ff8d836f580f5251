"""Forward push in Triton.

A program is one warp with a hash table of its own. It pushes one node at a time, in the CPU kernel's order, with a
lane for each neighbour. Lanes race only for free slots, and no result depends on who wins, so rows are repeatable.
Lanes talk through global memory, which is what the barriers are for.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.push import Table
from gpn_dgl.kernels.triton_tools_gpu import ONE_WARP, device_function, resident_programs

_BYTES_PER_SLOT = 20
_TABLES_SHARE_OF_FREE_MEMORY = 0.25

_pushed_mass = device_function(formulas.pushed_mass)
_VISITED = tl.constexpr(formulas.VISITED)
_OUTGROWN = tl.constexpr(formulas.OUTGROWN)
_FREE = tl.constexpr(-1)
_NO_NODE = tl.constexpr(-2)  # never in a slot, so comparing with it swaps nothing
_LANES = tl.constexpr(32)
_LARGEST_ID = tl.constexpr(2**31 - 1)
_LARGEST_KEY = tl.constexpr(2**63 - 1)


def sizes(top_k: int, table: Table) -> dict[str, int]:
    hashing = {"MULTIPLIER": table.multiplier, "SHIFT": table.shift}
    return {"TOP_K": top_k, "PLACES": triton.next_power_of_2(top_k), **hashing}


def push(
    graph: Sequence[Tensor], work: Sequence[Tensor], teleport: float, table: Table, outputs: Sequence[Tensor]
) -> None:
    device, (rows, top_k) = graph[0].device, outputs[0].shape
    programs = min(rows, resident_programs(device, 32))
    if device.type == "cuda":
        room = _TABLES_SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
        programs = max(1, min(programs, int(room / (_BYTES_PER_SLOT * table.slots))))
    tenants = torch.full((programs, table.slots), _FREE.value, dtype=torch.int32, device=device)
    masses = torch.zeros(programs, 2, table.slots, dtype=torch.float32, device=device)
    lists = torch.empty(programs, 2, table.capacity, dtype=torch.int32, device=device)
    scalars = teleport, table.slots, table.capacity, rows
    push_kernel[(programs,)](
        *graph[:3],
        graph[3] if graph[3:] else None,
        *work,
        *scalars,
        tenants,
        masses,
        lists,
        *outputs,
        **sizes(top_k, table),
        **ONE_WARP,
    )


@triton.jit
def _first_slot(node: tl.tensor, MULTIPLIER: tl.constexpr, SHIFT: tl.constexpr) -> tl.tensor:
    return ((node.to(tl.uint32) * MULTIPLIER) >> SHIFT).to(tl.int32)


@triton.jit
def _claim(tenants: tl.tensor, slots: tl.tensor, slot: tl.tensor, node: tl.tensor, looking: tl.tensor) -> tl.tensor:
    """From `slot` on, the first slot that holds the lane's node or is free for it."""
    while tl.max(looking.to(tl.int32), 0) > 0:
        tenant = tl.atomic_cas(tenants + slot, tl.where(looking, _FREE, _NO_NODE), node, sem="relaxed", scope="cta")
        looking = looking & (tenant != _FREE) & (tenant != node)
        slot = tl.where(looking, (slot + 1) & (slots - 1), slot)
    return slot


@triton.jit
def _append(ring: tl.tensor, length: tl.tensor, capacity: tl.tensor, values: tl.tensor, chosen: tl.tensor) -> tl.tensor:
    """Writes the chosen values from place `length` on, which is below twice the capacity, and returns how many."""
    flags = chosen.to(tl.int32)
    place = length + tl.cumsum(flags, 0) - 1
    tl.store(ring + tl.where(place >= capacity, place - capacity, place), values, mask=chosen)
    return tl.sum(flags, 0)


@triton.jit
def _keep_largest(best: tl.tensor, keys: tl.tensor) -> tl.tensor:
    largest, least = tl.max(keys, 0), tl.min(best, 0)
    while largest > least:
        best = tl.where(best == least, largest, best)
        keys = tl.where(keys == largest, -_LARGEST_KEY, keys)
        largest, least = tl.max(keys, 0), tl.min(best, 0)
    return best


@triton.jit(do_not_specialize=["slots", "capacity", "rows"])
def push_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    end_degrees: tl.tensor,
    relative: tl.tensor,
    sources: tl.tensor,
    tolerances: tl.tensor,
    teleport: tl.tensor,
    slots: tl.tensor,
    capacity: tl.tensor,
    rows: tl.tensor,
    tenants: tl.tensor,
    masses: tl.tensor,
    lists: tl.tensor,
    nodes: tl.tensor,
    weights: tl.tensor,
    unsettled: tl.tensor,
    TOP_K: tl.constexpr,
    PLACES: tl.constexpr,
    MULTIPLIER: tl.constexpr,
    SHIFT: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    tenants, residual, queue = tenants + row * slots, masses + 2 * row * slots, lists + 2 * row * capacity
    passed, reached = residual + slots, queue + capacity
    lane, place = tl.arange(0, _LANES), tl.arange(0, PLACES)

    while row < rows:
        source, tolerance = tl.load(sources + row), tl.load(tolerances + row)
        home = _first_slot(source, MULTIPLIER, SHIFT)
        tl.store(tenants + home, source)
        tl.store(residual + home, 1.0)
        tl.store(queue, home)
        tl.store(reached, home)
        head, waiting, reached_count = tl.full([], 0, tl.int32), tl.full([], 1, tl.int32), tl.full([], 1, tl.int32)
        tl.debug_barrier()

        while waiting > 0:
            own = tl.load(queue + head)
            node = tl.load(tenants + own, volatile=True)  # atomics bypass the first cache
            head = tl.where(head + 1 == capacity, 0, head + 1)
            entry, end = tl.load(indptr + node), tl.load(indptr + node + 1)
            outgrown = (capacity < slots) & (reached_count + end - entry > capacity)
            mass, share = _pushed_mass(tl.load(residual + own), (end - entry).to(tl.float32), teleport)
            mass += tl.load(passed + own)
            waiting, end = tl.where(outgrown, -1, waiting - 1), tl.where(outgrown, entry, end)
            tl.debug_barrier()
            tl.store(passed + own, mass)
            tl.store(residual + own, _VISITED)
            while entry < end:
                neighbour = tl.load(indices + entry + lane, mask=entry + lane < end, other=0)
                limit = tolerance * tl.load(end_degrees + entry + lane, mask=entry + lane < end, other=0)
                live = (entry + lane < end) & (neighbour != node)
                slot = _claim(tenants, slots, _first_slot(neighbour, MULTIPLIER, SHIFT), neighbour, live)
                before = tl.load(residual + slot, mask=live, other=0.0)
                if relative is None:
                    after = tl.maximum(before + share, _VISITED)
                else:
                    after = tl.maximum(
                        before + share * tl.load(relative + entry + lane, mask=live, other=0.0), _VISITED
                    )
                tl.store(residual + slot, after, mask=live)
                reached_count += _append(reached, reached_count, capacity, slot, live & (before == 0))
                waiting += _append(queue, head + waiting, capacity, slot, live & (before < limit) & (after >= limit))
                entry += _LANES
            tl.debug_barrier()

        # A key orders by weight, then by lower id. Empty places hold distinct negative keys.
        best = tl.where(place < TOP_K, -1 - place.to(tl.int64), _LARGEST_KEY)
        settled = tl.zeros([_LANES], tl.float32)
        start = tl.full([], 0, tl.int32)
        while start < reached_count:
            listed = start + lane < reached_count
            used = tl.load(reached + start + lane, mask=listed, other=0)
            found = tl.load(tenants + used, mask=listed, other=0, volatile=True)
            held = tl.load(residual + used, mask=listed, other=0.0) + tl.load(passed + used, mask=listed, other=0.0)
            tl.store(tenants + used, _FREE, mask=listed)
            tl.store(residual + used, 0.0, mask=listed)
            tl.store(passed + used, 0.0, mask=listed)
            settled += teleport * held
            keys = ((teleport * held).to(tl.int32, bitcast=True).to(tl.int64) << 32) | (found ^ _LARGEST_ID)
            best = _keep_largest(best, tl.where(listed, keys, -_LARGEST_KEY))
            start += _LANES

        filled = (place < TOP_K) & (best >= 0)
        tl.store(nodes + row * TOP_K + place, best.to(tl.int32) ^ _LARGEST_ID, mask=filled)
        tl.store(weights + row * TOP_K + place, (best >> 32).to(tl.int32).to(tl.float32, bitcast=True), mask=filled)
        tl.store(unsettled + row, tl.where(waiting < 0, _OUTGROWN, tl.maximum(1.0 - tl.sum(settled, 0), 0.0)))
        tl.debug_barrier()
        row += tl.num_programs(0)
