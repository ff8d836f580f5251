"""Forward push in numba. Each thread has dense scratch arrays and takes every n-th source."""

import numba
import numpy as np
from numba import njit, prange
from numpy import float32, ndarray, uint32, uint64
from torch import Tensor

from gpn_dgl.kernels import formulas
from gpn_dgl.kernels.formulas import VISITED

_pushed_mass = njit(inline="always")(formulas.pushed_mass)
_RESIDUAL, _DEGREE = 0, 1  # side by side, so that an edge costs one cache line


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
    graph = indptr.numpy(), indices.numpy().view(uint32), degrees.numpy()
    outputs = nodes.numpy(), weights.numpy(), unsettled.numpy()
    _push(graph, sources.numpy(), tolerances.numpy(), teleport, outputs, numba.get_num_threads())


@njit(parallel=True, cache=True)
def _push(graph: tuple, sources: ndarray, tolerances: ndarray, teleport: float, outputs: tuple, threads: int) -> None:
    indptr, indices, degrees = graph
    nodes, weights, unsettled = outputs
    for thread in prange(threads):
        _push_share(indptr, indices, degrees, sources, tolerances, teleport, nodes, weights, unsettled, thread, threads)


@njit(cache=True, error_model="numpy")
def _push_share(
    indptr: ndarray,
    indices: ndarray,
    degrees: ndarray,
    sources: ndarray,
    tolerances: ndarray,
    teleport: float,
    nodes: ndarray,
    weights: ndarray,
    unsettled: ndarray,
    first: int,
    stride: int,
) -> None:
    count = len(degrees)
    state, passed = np.zeros((count, 2), float32), np.zeros(count, float32)
    state[:, _DEGREE] = degrees
    flat = state.ravel()
    reached, pushed = np.empty(count + 1, uint32), np.empty(count + 1, uint32)
    frontier, upcoming = np.empty(count + 1, uint32), np.empty(count + 1, uint32)
    one = uint64(1)

    for row in range(first, len(sources), stride):
        tolerance = tolerances[row]
        frontier[0] = reached[0] = sources[row]
        state[sources[row], _RESIDUAL] = 1
        waiting, reached_count, pushed_count = one, one, uint64(0)
        while waiting:
            upcoming_count = uint64(0)
            for node in frontier[:waiting]:
                mass, share = _pushed_mass(state[node, _RESIDUAL], state[node, _DEGREE], teleport)
                pushed[pushed_count] = node
                pushed_count += uint64(passed[node] == 0)
                passed[node] += mass
                # Always write and only sometimes advance: branches here would be mispredicted.
                for entry in range(uint64(indptr[node]), uint64(indptr[node + one])):
                    neighbour = indices[entry]
                    cell = uint64(2) * uint64(neighbour)
                    before, limit = flat[cell], tolerance * flat[cell + one]
                    flat[cell] = after = before + float32(share)
                    reached[reached_count] = upcoming[upcoming_count] = neighbour
                    reached_count += uint64(before == 0)
                    upcoming_count += uint64((before < limit) & (after >= limit))
                state[node, _RESIDUAL] = VISITED
            frontier, upcoming, waiting = upcoming, frontier, upcoming_count

        settled = 0.0
        for node in pushed[:pushed_count]:
            state[node, _RESIDUAL] += passed[node]
            passed[node] = 0
        best_nodes, best_weights, least = nodes[row], weights[row], float32(0)
        for node in reached[:reached_count]:
            weight = float32(teleport) * state[node, _RESIDUAL]
            state[node, _RESIDUAL] = 0
            settled += weight
            if weight >= least:
                least = _insert(best_nodes, best_weights, node, weight)
        unsettled[row] = max(0.0, 1 - settled)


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
