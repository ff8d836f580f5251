"""An edge list becomes sorted CSR rows by two counting sorts: one groups the edges' ends, and one transposes that.

Each thread reads all entries and places those of its own rows, so the result does not depend on the threads.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy import ndarray, uint64

from gpn_dgl.jit import compiled
from gpn_dgl.prefetch import prefetch
from gpn_dgl.threads import on_threads, thread_count

_MOST_THREADS = 8  # with more, reading all entries would be most of each one's work
_PICKED = 2048
_AHEAD = 16
_FULL_ENOUGH = 0.8


def symmetric_csr(
    source: ndarray, target: ndarray, weights: ndarray | None, nodes: int
) -> tuple[ndarray, ndarray, ndarray | None]:
    """Offsets, neighbours and weights, with repeats merged. Each node gets one self-loop, which weighs its mean."""
    source, target = np.ascontiguousarray(source), np.ascontiguousarray(target)
    starts = np.append(0, np.cumsum(1 + sum(on_threads(partial(_counted, nodes), [source, target], len(source)))))
    everyone, count = np.arange(nodes, dtype=np.int32), int(starts[-1])
    loops = everyone, everyone, None if weights is None else np.zeros(nodes, np.float32)
    grouped = _placed(starts, [(source, target, weights), (target, source, weights), loops])
    columns, values = _halves(grouped)
    columns, values = _halves(_placed(starts, [(columns, None, values)]))

    spare = grouped.view(np.int32)  # new memory would cost more than the merge
    neighbours, sums = spare[:count], None if values is None else spare[count:].view(np.float32)
    _merge(starts, columns, values, neighbours, sums)
    return starts, _cut(neighbours, starts[-1]), None if sums is None else _cut(sums, starts[-1])


def _placed(starts: ndarray, parts: list[tuple[ndarray, ndarray | None, ndarray | None]]) -> ndarray:
    """Sorts rows, columns and weights by row. A weight lies in one word with its column, for one cache miss."""
    count = int(starts[-1])
    cursors, entries = starts[:-1].copy(), np.empty(count, np.int32 if parts[0][2] is None else "<u8")
    borders = np.searchsorted(starts, np.linspace(0, count, min(thread_count(count), _MOST_THREADS) + 1))
    on_threads(
        lambda rows: [_place(*part, starts, *rows, cursors, entries) for part in parts], [*pairwise(borders)], count
    )
    return entries


def _halves(entries: ndarray) -> tuple[ndarray, ndarray | None]:
    """The columns, and the weights."""
    return (entries, None) if entries.itemsize == 4 else (entries.view(np.int32)[0::2], entries.view(np.float32)[1::2])


def _cut(array: ndarray, end: int) -> ndarray:
    return array[:end] if end > _FULL_ENOUGH * len(array) else array[:end].copy()


@compiled(nogil=True)
def _counted(nodes: int, ends: ndarray) -> ndarray:
    counts = np.zeros(nodes, np.int64)
    for node in ends:
        counts[np.uint32(node)] += 1
    return counts


@compiled(nogil=True)
def _place(
    rows: ndarray,
    columns: ndarray | None,
    weights: ndarray | None,
    starts: ndarray,
    first_row: int,
    end_row: int,
    cursors: ndarray,
    entries: ndarray,
) -> None:
    """In three short loops, so that no branch is mispredicted and the cache misses of each overlap.

    Without `columns` it transposes: an entry's column is then the row that it lies in by the `starts`.
    """
    column = 0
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
            if columns is not None:
                column = columns[picked[number]]
            else:
                while uint64(starts[column + 1]) <= picked[number]:
                    column += 1
            if weights is None:
                entries[places[number]] = column
            else:
                bits = np.float32(weights[picked[number]]).view(np.uint32)
                entries[places[number]] = uint64(bits) << uint64(32) | uint64(column)


@compiled()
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
