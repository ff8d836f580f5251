"""Finds the nodes that ids name. Arrow's own lookup waits for each cache miss in turn, and takes ten times as long."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy import ndarray, uint64

from gpn_dgl.data.ids import id_parts
from gpn_dgl.jit import compiled
from gpn_dgl.prefetch import prefetch
from gpn_dgl.threads import on_threads

UNKNOWN = -1
_BLOCK_IDS = 1 << 16
_AHEAD = 24
_ODD = uint64(0x9E3779B97F4A7C15)
_ONE, _HALF, _PLACE_BITS = uint64(1), uint64(32), uint64(40)
_LOW_HALF, _PLACE = uint64(2**32 - 1), uint64(2**40 - 1)


class _Records(NamedTuple):
    """An id's record is a word with its length and its number, then its bytes, padded with zeros to whole words."""

    words: ndarray
    starts: ndarray
    hashes: ndarray

    @classmethod
    def of(cls, ids: pa.Array) -> "_Records":
        parts = id_parts(ids)
        padded = np.concatenate([parts["ids"].view(np.uint8), np.zeros(8, np.uint8)])
        word_at_each_byte = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
        offsets = 8 * np.arange(len(ids) + 1) if pa.types.is_integer(ids.type) else parts["id_offsets"]
        # NumPy asks for huge pages and numba does not; they make scattered reads faster.
        sizes = 2 * len(ids) + len(padded) // 8, len(ids), len(ids)
        records = cls(*map(np.empty, sizes, (uint64, np.int64, uint64)))
        _pack(offsets, word_at_each_byte, *records)
        return records


class IdIndex:
    """Of text or of int64, without nulls. `first_places` is where each of the `ids` first occurs.

    >>> IdIndex(pa.array(["007", "7"])).find(pa.array(["7", "07", "007"])).tolist()
    [1, -1, 0]
    """

    def __init__(self, ids: pa.Array) -> None:
        self.ids, self._records = ids, _Records.of(ids)
        self._slots = np.zeros(1 << (2 * len(ids) + 1).bit_length(), uint64)
        self.first_places = _probe(self._slots, self._records.words, *self._records, True)

    def find(self, ids: pa.Array | pa.ChunkedArray, out: ndarray | None = None) -> ndarray:
        """Their places, or `UNKNOWN`. Numbers and text are compared as text."""
        if pa.types.is_integer(ids.type) != pa.types.is_integer(self.ids.type):
            return IdIndex(self.ids.cast(pa.large_string())).find(ids.cast(pa.large_string()), out)
        chunks = ids.chunks if isinstance(ids, pa.ChunkedArray) else [ids]
        blocks = [chunk.slice(first, _BLOCK_IDS) for chunk in chunks for first in range(0, len(chunk), _BLOCK_IDS)]
        return np.concatenate([np.empty(0, np.int32), *on_threads(self._found, blocks, len(ids))], out=out)

    def _found(self, ids: pa.Array) -> ndarray:
        return _probe(self._slots, self._records.words, *_Records.of(ids), False)


def id_hashes(ids: pa.Array) -> ndarray:
    """64 bits of each id's text. Stored models depend on them, through structural features."""
    return _Records.of(ids.cast(pa.large_string())).hashes


@njit(inline="always")
def _mixed(value: uint64) -> uint64:
    value *= _ODD
    return value ^ (value >> _HALF)


@compiled(nogil=True)
def _pack(offsets: ndarray, word_at: ndarray, words: ndarray, starts: ndarray, hashes: ndarray) -> None:
    place = 0
    for number in range(len(starts)):
        first, end = offsets[number], offsets[number + 1]
        starts[number], words[place] = place, uint64(end - first) << _HALF | uint64(number)
        state = _mixed(uint64(end - first + 1))
        for byte in range(first, end, 8):
            place += 1
            words[place] = word = word_at[uint64(byte)] & (~uint64(0) >> uint64(8 * max(0, byte + 8 - end)))
            state = _mixed(state ^ word)
        hashes[number] = _mixed(_mixed(state))
        place += 1


@njit(inline="always")
def _next_slot(slots: ndarray, slot: uint64, hashed: uint64) -> uint64:
    """From `slot` on, the first that is free or has the top of that hash."""
    wrap = uint64(len(slots) - 1)
    while slots[slot & wrap] and (slots[slot & wrap] ^ hashed) >> _PLACE_BITS:
        slot += _ONE
    return slot & wrap


@compiled(nogil=True)
def _probe(slots: ndarray, known: ndarray, words: ndarray, starts: ndarray, hashes: ndarray, adds: bool) -> ndarray:
    """A slot has the top of an id's hash, above the place of its record plus one."""
    found, last = np.full(len(starts), UNKNOWN, np.int32), len(starts) - 1
    likely, tenants = np.empty(len(starts), uint64), np.zeros(len(starts) + _AHEAD, uint64)
    for number in range(len(starts)):  # by the hashes alone, so that both loops know what they will read
        prefetch(slots, hashes[min(number + _AHEAD, last)] & uint64(len(slots) - 1))
        likely[number] = slot = _next_slot(slots, hashes[number], hashes[number])
        tenants[number] = slots[slot] & _PLACE
    for number in range(len(starts)):
        own, slot = uint64(starts[number]), likely[number]
        size = ((words[own] >> _HALF) + uint64(7)) >> uint64(3)
        prefetch(known, tenants[number + _AHEAD] - _ONE)
        prefetch(known, tenants[number + _AHEAD] + size - _ONE)
        tenant = slots[slot] & _PLACE if adds else tenants[number]
        while tenant:
            differences = (known[tenant - _ONE] ^ words[own]) >> _HALF
            for word in range(uint64(0) if differences else size):
                differences |= known[tenant + word] ^ words[own + _ONE + word]
            if not differences:
                found[number] = known[tenant - _ONE] & _LOW_HALF
                break
            slot = _next_slot(slots, slot + _ONE, hashes[number])
            tenant = slots[slot] & _PLACE
        if adds and not tenant:
            slots[slot], found[number] = hashes[number] & ~_PLACE | own + _ONE, number
    return found
