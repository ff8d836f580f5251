"""Folders of memory-mappable arrays with a versioned manifest."""

import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpn_dgl.errors import DamagedFile, reading
from gpn_dgl.files import Format
from gpn_dgl.memory import free_host_memory

MANIFEST = "manifest.json"


def row_blocks(rows: int, width: int, values: int) -> list[slice]:
    """Cuts rows of `width` values into one or more even blocks of at most about that many `values`.

    >>> row_blocks(10, 2, 8)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = max(1, min(rows, -(-rows * width // values)))
    return [slice(rows * block // count, rows * (block + 1) // count) for block in range(count)]


def sample_of(nodes: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most that many of the ascending `nodes`, in their order."""
    return nodes if len(nodes) <= most else np.sort(np.random.default_rng(seed).choice(nodes, most, replace=False))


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


def checksum(path: Path, start: int = 0) -> int:
    crc = 0
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(1 << 22):
            crc = zlib.crc32(chunk, crc)
    return crc


@dataclass(frozen=True)
class ArrayFolder:
    """Maps an array when it is asked for. It pickles as a path, so handing one to a worker copies nothing."""

    path: Path
    info: dict[str, Any]

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if (self.path / f"{name}.npy").exists() else None

    def __getitem__(self, name: str) -> np.ndarray:
        file = self.path / f"{name}.npy"
        with reading(file):
            # torch expects writable arrays, but the system refuses a copy-on-write map that exceeds its memory.
            return np.asarray(np.load(file, mmap_mode="c" if file.stat().st_size < free_host_memory() else "r"))

    @classmethod
    def open(cls, path: Path, kind: Format) -> Self:
        """Checks every file first: the kernels trust the indices that they are given."""
        info = kind.read(path / MANIFEST)
        with reading(path / MANIFEST):
            checksums = dict(info.pop("crc32"))
        for name, expected in checksums.items():
            file = path / f"{name}.npy"
            with reading(file):
                if checksum(file) != expected:
                    raise DamagedFile(f"{file} is truncated or damaged: its checksum does not match the manifest")
        return cls(path.resolve(), info)
