"""An edge list becomes sorted CSR rows by two counting sorts: one groups the edges' ends, and one transposes that.

Each thread reads all entries and places those of its own rows, so the result does not depend on the threads.
"""

from itertools import pairwise

import numpy as np
from numba import njit
from numpy import ndarray, uint64

from gpn_dgl.prefetch import prefetch
from gpn_dgl.threads import on_threads, thread_count

_MOST_THREADS = 8  # with more, reading all entries would be most of each one's work
_PICKED = 2048
_AHEAD = 16


def symmetric_csr(
    source: ndarray, target: ndarray, weights: ndarray | None, nodes: int
) -> tuple[ndarray, ndarray, ndarray | None]:
    """Offsets, neighbours and weights, with repeats merged. Each node gets one self-loop, which weighs its mean."""
    source, target, everyone = (
        np.ascontiguousarray(source),
        np.ascontiguousarray(target),
        np.arange(nodes, dtype=np.int32),
    )
    sizes = 1 + sum(on_threads(lambda ends: _counted(ends, nodes), [source, target], len(source)))
    starts = np.append(0, np.cumsum(sizes))
    count, threads = int(starts[-1]), min(thread_count(len(source)), _MOST_THREADS)
    shares = list(pairwise(np.searchsorted(starts, np.linspace(0, count, threads + 1))))

    def placed(*parts: tuple[ndarray, ndarray, ndarray | None]) -> tuple[ndarray, ndarray | None]:
        """A weight lies beside its column, in one word, so that both cost one cache miss."""
        cursors, entries = starts[:-1].copy(), np.empty(count, np.int32 if weights is None else "<u8")
        on_threads(lambda share: [_place(*part, *share, cursors, entries) for part in parts], shares, count)
        return (entries, None) if weights is None else (entries.view(np.int32)[0::2], entries.view(np.float32)[1::2])

    loops = everyone, everyone, None if weights is None else np.zeros(nodes, np.float32)
    columns, values = placed((source, target, weights), (target, source, weights), loops)
    columns, values = placed((columns, np.repeat(everyone, sizes), values))
    merged = np.empty(count, np.int32), None if values is None else np.empty(count, np.float32)
    _merge(starts, columns, values, *merged)
    for array in (array for array in merged if array is not None):
        array.resize(starts[-1], refcheck=False)
    return starts, *merged


@njit(nogil=True, cache=True)
def _counted(ends: ndarray, nodes: int) -> ndarray:
    counts = np.zeros(nodes, np.int64)
    for node in ends:
        counts[np.uint32(node)] += 1
    return counts


@njit(nogil=True, cache=True)
def _place(
    rows: ndarray,
    columns: ndarray,
    weights: ndarray | None,
    first_row: int,
    end_row: int,
    cursors: ndarray,
    entries: ndarray,
) -> None:
    """In three short loops, so that no branch is mispredicted and the cache misses of each overlap."""
    picked, places = np.empty(_PICKED + 1, uint64), np.zeros(_PICKED + _AHEAD, uint64)
    for first in range(0, len(rows), _PICKED):
        count = uint64(0)
        for entry in range(uint64(first), uint64(min(first + _PICKED, len(rows)))):
            picked[count] = entry
            count += uint64((first_row <= rows[entry]) & (rows[entry] < end_row))
        for number in range(count):
            row = np.uint32(rows[picked[number]])
            places[number] = cursors[row]
            cursors[row] += 1
        for number in range(count):
            prefetch(entries, places[number + uint64(_AHEAD)])
            if weights is None:
                entries[places[number]] = columns[picked[number]]
            else:
                bits = np.float32(weights[picked[number]]).view(np.uint32)
                entries[places[number]] = uint64(bits) << uint64(32) | uint64(columns[picked[number]])


@njit(cache=True)
def _merge(
    starts: ndarray, columns: ndarray, weights: ndarray | None, neighbours: ndarray, sums: ndarray | None
) -> None:
    """Closes up the sorted rows, and moves their `starts`."""
    entry, end = uint64(0), uint64(0)
    for row in range(len(starts) - 1):
        stop, starts[row], previous = uint64(starts[row + 1]), end, -1
        loop, edge, strength = end, 0.0, 0.0
        while entry < stop:
            column = columns[entry]
            is_new, previous = column != previous, column
            end += uint64(is_new)
            neighbours[end - uint64(1)] = column
            if weights is not None and sums is not None:
                edge, strength = weights[entry] + (0.0 if is_new else edge), strength + weights[entry]
                sums[end - uint64(1)] = edge
                loop = end - uint64(1) if column == row else loop
            entry += uint64(1)
        if sums is not None:
            sums[loop] = strength / (np.int64(end) - starts[row] - 1) if strength else 1
    starts[-1] = end
