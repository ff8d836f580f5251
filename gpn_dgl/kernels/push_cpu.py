"""Forward push in numba. Each thread has a hash table that stays in its cache, and takes every n-th source.

Indices are unsigned, which spares numba's check for negative ones. The loops write always and advance only
sometimes, because branches in their place would be mispredicted.
"""

from collections.abc import Sequence

import numba
import numpy as np
from numba import njit, prange
from numpy import float32, ndarray, uint32, uint64
from torch import Tensor

from gpn_dgl.jit import compiled
from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.formulas import OUTGROWN, VISITED
from gpn_dgl.kernels.push import Table
from gpn_dgl.prefetch import prefetch

_pushed_mass = njit(inline="always")(formulas.pushed_mass)
_RESIDUAL, _NODE = 0, 1  # the two words of a slot, which is free while its residual is zero
_ONE = uint64(1)


def push(
    graph: Sequence[Tensor], work: Sequence[Tensor], teleport: float, table: Table, outputs: Sequence[Tensor]
) -> None:
    arrays = (tuple(tensor.numpy() for tensor in tensors) for tensors in (graph[:3], work, outputs))
    _push(*arrays, graph[3].numpy() if graph[3:] else None, teleport, tuple(table), numba.get_num_threads())


@compiled(parallel=True)
def _push(
    graph: tuple, work: tuple, outputs: tuple, relative: ndarray | None, teleport: float, table: tuple, threads: int
) -> None:
    for thread in prange(threads):
        _push_share(graph, work, outputs, relative, teleport, table, thread, threads)


@njit(inline="always")
def _word(slot: uint64, word: int) -> uint64:
    return uint64(2) * slot + uint64(word)


@compiled(error_model="numpy")
def _push_share(
    graph: tuple,
    work: tuple,
    outputs: tuple,
    relative: ndarray | None,
    teleport: float,
    table: tuple,
    first: int,
    stride: int,
) -> None:
    """Without `relative` weights, numba compiles their branches away."""
    indptr, indices, end_degrees = graph[0].view(uint64), graph[1].view(uint32), graph[2]
    (sources, tolerances), (nodes, weights, unsettled) = work, outputs
    slots, capacity, multiplier, shift = table[0], uint64(table[1]), uint32(table[2]), uint32(table[3])
    can_outgrow, wrap = capacity < slots, uint64(slots - 1)

    words, passed = np.zeros(2 * slots, uint32), np.zeros(slots, float32)
    floats = words.view(float32)
    room = table[1] + 1
    reached, pushed = np.empty(room, uint32), np.empty(room, uint32)
    frontier, upcoming = np.empty(room, uint32), np.empty(room, uint32)
    starts, ends = np.empty(room, uint64), np.empty(room, uint64)

    for row in range(first, len(sources), stride):
        source, tolerance = uint32(sources[row]), tolerances[row]
        frontier[0] = reached[0] = slot = uint64(uint32(source * multiplier) >> shift)
        floats[_word(slot, _RESIDUAL)], words[_word(slot, _NODE)] = 1, source
        waiting, reached_count, pushed_count, outgrown = _ONE, _ONE, uint64(0), False
        while waiting and not outgrown:
            for place in range(waiting):  # the cache misses of a whole frontier overlap
                node = uint64(words[_word(frontier[place], _NODE)])
                starts[place], ends[place] = start, end = indptr[node], indptr[node + _ONE]
                for entry in (start, (start + end) >> _ONE, end - _ONE):
                    prefetch(indices, entry)
                    prefetch(end_degrees, entry)
                    if relative is not None:
                        prefetch(relative, entry)
            upcoming_count = uint64(0)
            for place in range(waiting):
                own, degree = frontier[place], ends[place] - starts[place]
                if outgrown := can_outgrow and reached_count + degree > capacity:
                    break
                mass, share = _pushed_mass(floats[_word(own, _RESIDUAL)], float32(degree), teleport)
                pushed[pushed_count] = own
                pushed_count += uint64(passed[own] == 0)
                passed[own] += mass
                for entry in range(starts[place], ends[place]):
                    neighbour = indices[entry]
                    slot = uint64(uint32(neighbour * multiplier) >> shift)
                    while min(uint32(words[_word(slot, _NODE)] ^ neighbour), words[_word(slot, _RESIDUAL)]):
                        slot = (slot + _ONE) & wrap  # taken, and by another node
                    before, limit = floats[_word(slot, _RESIDUAL)], tolerance * float32(end_degrees[entry])
                    arriving = float32(share) if relative is None else float32(share) * relative[entry]
                    floats[_word(slot, _RESIDUAL)] = after = before + arriving
                    words[_word(slot, _NODE)] = neighbour
                    reached[reached_count] = upcoming[upcoming_count] = slot
                    reached_count += uint64(before == 0)
                    upcoming_count += uint64((before < limit) & (after >= limit))
                floats[_word(own, _RESIDUAL)] = VISITED
            frontier, upcoming, waiting = upcoming, frontier, upcoming_count

        for own in pushed[:pushed_count]:
            floats[_word(own, _RESIDUAL)] += passed[own]
            passed[own] = 0
        settled = _keep_largest(words, reached[:reached_count], float32(teleport), nodes[row], weights[row])
        unsettled[row] = OUTGROWN if outgrown else max(0.0, 1 - settled)


@njit(inline="always")
def _keep_largest(words: ndarray, reached: ndarray, teleport: float, nodes: ndarray, weights: ndarray) -> float:
    """Empties the table into a row, and returns the sum of all its weights, kept or not."""
    floats, least, settled = words.view(float32), float32(0), 0.0
    for slot in reached:
        weight = teleport * floats[_word(slot, _RESIDUAL)]
        floats[_word(slot, _RESIDUAL)] = 0
        settled += weight
        if weight >= least:
            least = _insert(nodes, weights, words[_word(slot, _NODE)], weight)
    return settled


@njit(inline="always")
def _insert(nodes: ndarray, weights: ndarray, node: int, weight: float) -> float:
    """Keeps the entries in falling order, the lower id first among equals. Returns the smallest weight."""
    place = len(nodes)
    while place and (weights[place - 1] < weight or (weights[place - 1] == weight and nodes[place - 1] > node)):
        if place < len(nodes):
            nodes[place], weights[place] = nodes[place - 1], weights[place - 1]
        place -= 1
    if place < len(nodes):
        nodes[place], weights[place] = node, weight
    return weights[-1]
