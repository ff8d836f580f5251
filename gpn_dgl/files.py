"""Atomic writes and versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpn_dgl.errors import GpnError, reading, writing

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic(target: Path, keep_as: Path | None = None) -> Iterator[Path]:
    """Yields a path at which to create a file or a folder, which becomes `target` only if the block succeeds.

    What it replaces moves to `keep_as`.
    """
    target = target.resolve()
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            sync(partial)
            if keep_as and target.exists():
                target.replace(keep_as)
            partial.replace(target)
            with suppress(OSError):  # not every file system can sync a folder
                _sync_one(target.parent)
        finally:
            remove(partial)


def sync(path: Path) -> None:
    """Waits until a file, or all the files in a folder, are on the disk."""
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        _sync_one(each)


def _sync_one(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path, name: str = "*") -> None:
    """Removes what killed writers of `name` left in `folder`. The caller's lock must keep live ones out."""
    for partial in folder.glob(f".{name}.*{PARTIAL_SUFFIX}"):
        remove(partial)


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise GpnError(f"{folder} already exists and is not an empty folder; choose another place")


def files_under(paths: list[Path]) -> list[Path]:
    """Those that are files, and all files in those that are folders, sorted."""
    return sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())


def write_text(target: Path, text: str) -> None:
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class Format:
    """A kind of stored thing, described by JSON that carries its name and version."""

    name: str
    version: int

    def dumps(self, content: dict[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=2) + "\n"

    def loads(self, text: str, source: Path) -> dict[str, Any]:
        with reading(source):
            content = json.loads(text)
            if content.pop("format", None) != self.name:
                raise GpnError(f"{source} is not in the {self.name} format")
            if (version := content.pop("version")) > self.version:
                raise GpnError(
                    f"{source} has format version {version}, and this gpn-dgl reads up to {self.version}; upgrade it"
                )
        return content

    def read(self, path: Path) -> dict[str, Any]:
        with reading(path):
            return self.loads(path.read_text(encoding="utf-8"), path)
