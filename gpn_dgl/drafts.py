"""Writes array folders so that a long job, however it is stopped, goes on from where it was."""

import logging
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from gpn_dgl.arrays import MANIFEST, ArrayFolder, checksum
from gpn_dgl.errors import GpnError, reading, writing
from gpn_dgl.files import Format, remove, sync, write_text

log = logging.getLogger(__name__)

DRAFT = Format("gpn-dgl-draft", 1)
_RECORD_EVERY_S = 1.0


class Draft:
    """Grows in a hidden folder beside `target`. Rows count once `progress.json` lists them; later ones are cut off.

    `key` stands for the content: a draft with another key is discarded. `info` becomes the manifest.
    """

    def __init__(self, target: Path, key: str) -> None:
        self._target, self._key = target, key
        self._folder = target.with_name(f".{target.name}.draft")
        self._progress, self._arrays = self._folder / "progress.json", self._folder / "arrays"
        self.info: dict[str, Any] = {}
        self._layouts: dict[str, dict[str, Any]] = {}
        self._recorded = time.monotonic()
        with suppress(GpnError):
            self._reopen()
        if not self._layouts:
            remove(self._folder)

    def _reopen(self) -> None:
        progress = DRAFT.read(self._progress)
        with reading(self._folder):
            if progress["key"] != self._key:
                return
            for name, layout in progress["arrays"].items():
                with self._file(name).open("r+b") as file:
                    file.truncate(layout["bytes"])
                    rows_start = _write_header(file, layout)
                if checksum(self._file(name), rows_start) != layout["crc32"]:
                    return
            self.info, self._layouts = progress["info"], progress["arrays"]

    def _file(self, name: str) -> Path:
        return self._arrays / f"{name}.npy"

    def __contains__(self, name: str) -> bool:
        return name in self._layouts

    def __getitem__(self, name: str) -> np.ndarray:
        return ArrayFolder(self._arrays, self.info)[name]

    def rows(self, name: str) -> int:
        return self._layouts[name]["shape"][0] if name in self else 0

    def add(self, blocks: Mapping[str, np.ndarray]) -> None:
        """Appends rows to the named arrays. After an interruption, all of them are there or none."""
        with writing(self._target):
            for name, block in blocks.items():
                layout = {"descr": block.dtype.str, "shape": (self.rows(name) + len(block), *block.shape[1:])}
                self._file(name).parent.mkdir(parents=True, exist_ok=True)
                with self._file(name).open("r+b" if name in self else "wb") as file:
                    _write_header(file, layout)
                    file.seek(0, os.SEEK_END)
                    file.write(content := np.ascontiguousarray(block).data)
                    crc = zlib.crc32(content, self._layouts[name]["crc32"] if name in self else 0)
                    self._layouts[name] = layout | {"bytes": file.tell(), "crc32": crc}
            if time.monotonic() - self._recorded >= _RECORD_EVERY_S:
                sync(self._arrays)
                write_text(self._progress, DRAFT.dumps({"key": self._key, "info": self.info, "arrays": self._layouts}))
                self._recorded = time.monotonic()

    def finish(self, kind: Format) -> ArrayFolder:
        checksums = {name: checksum(self._file(name)) for name in self._layouts}
        with writing(self._target):
            (self._arrays / MANIFEST).write_text(kind.dumps({**self.info, "crc32": checksums}), encoding="utf-8")
            sync(self._arrays)
            self._arrays.replace(self._target)
        remove(self._folder)
        return ArrayFolder(self._target, self.info)


def _write_header(file: BinaryIO, layout: dict[str, Any]) -> int:
    """Returns its length. NumPy pads it, so that the number of rows can grow."""
    header = {"descr": layout["descr"], "fortran_order": False, "shape": tuple(layout["shape"])}
    np.lib.format.write_array_header_1_0(file, header)
    return file.tell()


@contextmanager
def drafting(target: Path, key: str) -> Iterator[Draft]:
    """Waits for any other job that is writing `target`, which may therefore exist by then."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another job, which is writing {target}")
        held = lock.acquire()
    with held:
        yield Draft(target, key)
    Path(lock.lock_file).unlink(missing_ok=True)  # whoever still waits for it will find the work done


@contextmanager
def cache_entry(path: Path, kind: Format) -> Iterator[ArrayFolder | Draft]:
    """The entry if it is whole, or else its draft for the caller to finish."""
    found = None
    with suppress(GpnError):
        found = ArrayFolder.open(path, kind)
    if found:
        yield found
        return
    with drafting(path, path.name) as draft:
        yield _unless_damaged(path, kind) or draft


def _unless_damaged(path: Path, kind: Format) -> ArrayFolder | None:
    try:
        return ArrayFolder.open(path, kind) if path.exists() else None
    except GpnError as error:
        log.warning(f"Rebuilding a cache entry: {error}")
        remove(path)
        return None
