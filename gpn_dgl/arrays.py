"""Folders of memory-mappable arrays with a versioned manifest, and the cache that is made of them."""

import hashlib
import logging
import os
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import Format, atomic, remove
from gpn_dgl.memory import free_host_memory

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"


def row_blocks(rows: int, width: int, values: int) -> list[slice]:
    """Cuts rows of `width` values into one or more even blocks of at most about that many `values`.

    >>> row_blocks(10, 2, 8)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = max(1, min(rows, -(-rows * width // values)))
    return [slice(rows * block // count, rows * (block + 1) // count) for block in range(count)]


def fingerprint(*parts: object) -> str:
    """A digest of arrays, by content, and of plain values, by their `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.shape, part.dtype.str)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr([part]).encode())
    return digest.hexdigest()[:32]


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 22):
            crc = zlib.crc32(chunk, crc)
    return crc


def _append(path: Path, block: np.ndarray, total_rows: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    header = {"descr": block.dtype.str, "fortran_order": False, "shape": (total_rows, *block.shape[1:])}
    with path.open("r+b") as file:
        np.lib.format.write_array_header_1_0(file, header)  # padded, so that the number of rows can grow
        file.seek(0, os.SEEK_END)
        file.write(np.ascontiguousarray(block).data)


@dataclass(frozen=True)
class ArrayFolder:
    """Maps an array when it is asked for. It pickles as a path, so handing one to a worker copies nothing."""

    path: Path
    info: dict[str, Any]

    def __getitem__(self, name: str) -> np.ndarray:
        file = self.path / f"{name}.npy"
        with reading(file):
            # torch expects writable arrays, but the system refuses a copy-on-write map that exceeds its memory.
            return np.asarray(np.load(file, mmap_mode="c" if file.stat().st_size < free_host_memory() else "r"))

    @classmethod
    def write(cls, path: Path, kind: Format, info: dict[str, Any], arrays: Iterable[tuple[str, np.ndarray]]) -> Self:
        """A name that comes again adds rows to its array. `info` is read last, so `arrays` may fill it as it goes."""
        with atomic(path) as partial:
            rows: Counter[str] = Counter()
            for name, array in arrays:
                rows[name] += len(array)
                _append(partial / f"{name}.npy", array, rows[name])
            checksums = {name: _checksum(partial / f"{name}.npy") for name in rows}
            (partial / MANIFEST).write_text(kind.dumps({**info, "crc32": checksums}), encoding="utf-8")
        return cls(path.resolve(), info)

    @classmethod
    def open(cls, path: Path, kind: Format) -> Self:
        """Checks every file first: the kernels trust the indices that they are given."""
        info = kind.read(path / MANIFEST)
        with reading(path / MANIFEST):
            checksums = dict(info.pop("crc32"))
        for name, expected in checksums.items():
            file = path / f"{name}.npy"
            with reading(file):
                if _checksum(file) != expected:
                    raise GpnError(f"{file} is truncated or damaged: its checksum does not match the manifest")
        return cls(path.resolve(), info)

    @classmethod
    def from_cache(cls, path: Path, kind: Format) -> Self | None:
        if not path.exists():
            return None
        try:
            return cls.open(path, kind)
        except GpnError as error:
            log.warning("Rebuilding a cache entry: %s", error)
            return None

    @classmethod
    def to_cache(cls, path: Path, kind: Format, info: dict[str, Any], arrays: Iterable[tuple[str, np.ndarray]]) -> Self:
        """Writes the entry, unless another job has just done so."""
        with FileLock(path.with_suffix(".lock")):
            try:
                return cls.open(path, kind)
            except GpnError:
                remove(path)
                return cls.write(path, kind, info, arrays)
