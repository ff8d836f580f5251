"""Threads for work that releases the interpreter's lock, while a graph is read."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

Result = TypeVar("Result")

_WORTHWHILE_VALUES = 1 << 16


def thread_count(values: int) -> int:
    """Arrow's count, which follows `OMP_NUM_THREADS`. On few `values`, threads would only wait for each other."""
    return pa.cpu_count() if values >= _WORTHWHILE_VALUES else 1


def on_threads(work: Callable[[Any], Result], items: Sequence[Any], values: int) -> list[Result]:
    if (count := min(thread_count(values), len(items))) <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))
