"""Makes DGL and OGB safe to import beside a current torch, without importing either."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class _ForgivingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with suppress(ImportError, OSError):
            super().exec_module(module)


class _GraphboltFinder:
    """`import dgl` loads graphbolt, which only works with the torch it was built for. Nothing here needs it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "dgl.graphbolt" else None
        if spec and spec.origin:
            spec.loader = _ForgivingLoader(name, spec.origin)
        return spec


def install() -> None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or DGL writes its choice to the home folder
    sys.meta_path.insert(0, _GraphboltFinder())


def ogb_evaluator(name: str) -> Any:
    """OGB's evaluator, imported without the version check that OGB sends over the network."""
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    from ogb.nodeproppred import Evaluator

    return Evaluator(name)
