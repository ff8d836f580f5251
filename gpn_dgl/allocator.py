"""Settings of glibc's allocator. With another C library they do nothing."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

_M_TRIM_THRESHOLD, _M_PERTURB = -1, -6  # from malloc.h
_NEVER = -1
_LARGEST_HEAP_BLOCK = 31 << 20  # larger ones are mapped one by one


@contextmanager
def _option(number: int, value: int, afterwards: int) -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    ctypes.CDLL(None).mallopt(number, value)
    try:
        yield
    finally:
        ctypes.CDLL(None).mallopt(number, afterwards)
        ctypes.CDLL(None).malloc_trim(0)


def zeroed_allocations() -> AbstractContextManager[None]:
    return _option(_M_PERTURB, 0xFF, 0)  # malloc fills with the complement


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Each step would otherwise hand its activations back to the system, and the next would fault them in again."""
    # glibc takes blocks from the heap up to the largest size that was freed, and stops raising it once this is set.
    np.empty(_LARGEST_HEAP_BLOCK, np.uint8)
    with _option(_M_TRIM_THRESHOLD, _NEVER, 2 * _LARGEST_HEAP_BLOCK):
        yield
