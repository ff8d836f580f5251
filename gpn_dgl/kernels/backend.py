"""Chooses between an operation's CPU and GPU kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import torch

from gpn_dgl.cache import cache_folder, is_writable
from gpn_dgl.errors import GpnError


def uses_triton(device: torch.device) -> bool:
    return device.type == "cuda"


@contextmanager
def kernels_for(operation: str, device: torch.device) -> Iterator[ModuleType]:
    """The module that implements `operation` on `device`, ready to launch there."""
    if uses_triton(device):
        _give_triton_a_cache()
        with torch.cuda.device(device if device.type == "cuda" else -1):  # Triton launches on the current GPU
            yield import_module(f"{__package__}.{operation}_gpu")
    elif device.type == "cpu":
        match_torch_threads()
        yield import_module(f"{__package__}.{operation}_cpu")
    else:
        raise GpnError(f"there are kernels for cpu and cuda, but none for {device.type}")


@cache
def _give_triton_a_cache() -> None:
    from triton import knobs

    if not is_writable(Path(knobs.cache.dir)):
        knobs.cache.dir = str(cache_folder("triton", shared=False))


def empty_matrix(rows: int, columns: int, device: torch.device) -> torch.Tensor:
    """In float32. NumPy asks for huge pages and torch does not; they make scattered reads of a large matrix faster."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty((rows, columns), np.float32))
    return torch.empty(rows, columns, dtype=torch.float32, device=device)


def match_torch_threads() -> None:
    """Gives numba torch's thread count, and undoes the reset of that count that numba's first call causes."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
