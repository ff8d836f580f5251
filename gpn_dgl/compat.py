"""Makes DGL and OGB safe to import beside a current torch, without importing either."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _OptionalLoader(SourceFileLoader):
    """`import dgl` loads graphbolt, which only works with the torch it was built for. Nothing here needs it."""

    def exec_module(self, module: ModuleType) -> None:
        with suppress(ImportError, OSError):
            super().exec_module(module)


class _OfflineLoader(SourceFileLoader):
    """OGB, which DGL imports too, asks the network for its latest version if it can import `outdated`."""

    def exec_module(self, module: ModuleType) -> None:
        hidden = sys.modules.pop("outdated", None)
        sys.modules["outdated"] = None  # type: ignore[assignment]
        try:
            super().exec_module(module)
        finally:
            del sys.modules["outdated"]
            if hidden:
                sys.modules["outdated"] = hidden


_LOADERS = {"dgl.graphbolt": _OptionalLoader, "ogb.version": _OfflineLoader}


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _LOADERS else None
        if spec and spec.origin:
            spec.loader = _LOADERS[name](name, spec.origin)
        return spec


def install() -> None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or DGL writes its choice to the home folder
    sys.meta_path.insert(0, _Finder())
