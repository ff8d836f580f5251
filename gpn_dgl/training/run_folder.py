"""The files of a run, and the rules that keep a run from being lost."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import yaml
from filelock import FileLock, Timeout

from gpn_dgl.config_file import read_config
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import PARTIAL_SUFFIX, Format, atomic, remove, remove_partials, require_vacant, write_text
from gpn_dgl.settings import Settings
from gpn_dgl.training.sizing import Sizes

RUN = Format("gpn-dgl-run", 1)
_LOCK = ".lock"


class RunFolder:
    """`run.json` is written first and marks the folder as a run. `metrics.json` is written last and marks it done."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.description = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.log = self.path / "log.jsonl"
        self.ppr = self.path / "ppr"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.model = self.path / "model.safetensors"
        self.predictions = self.path / "predictions.parquet"
        self.metrics = self.path / "metrics.json"

    @property
    def _contents(self) -> list[Path]:
        """In the order in which to remove them."""
        return [self.metrics, self.checkpoint, self.predictions, self.model, self.log, self.ppr, self.config]

    @property
    def is_finished(self) -> bool:
        return self.metrics.exists()

    def owns(self, file: Path) -> bool:
        return file.resolve() in [own.resolve() for own in (self.description, *self._contents)]

    def require_usable(self) -> None:
        """Refuses a place that holds anything but a run."""
        if self.description.exists():
            RUN.read(self.description)
        elif self.path.exists() and not (self.path.is_dir() and all(map(_is_leftover, self.path.iterdir()))):
            raise GpnError(f"{self.path} already exists and is neither empty nor a run; choose another place")

    def require_finished(self) -> None:
        if not self.description.exists():
            raise GpnError(
                f"{self.path} is not a run: {'it has no run.json' if self.path.exists() else 'it does not exist'}"
            )
        RUN.read(self.description)
        if not self.is_finished:
            raise GpnError(f"{self.path} is unfinished; run its train command again to resume it")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system frees the lock when its process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise GpnError(f"another job is training in {self.path}") from None
        with lock:
            yield

    @property
    def _has_saved(self) -> bool:
        return self.is_finished or self.checkpoint.exists()

    def require_same(self, data: dict[str, Any], settings: Settings) -> None:
        """Refuses other data or settings, unless the run has saved nothing."""
        if not self._has_saved:
            return
        description = RUN.read(self.description)
        settings = replace(settings, batch_size=settings.batch_size or description.get("fitted_batch_size", 0))
        differences = Settings(**read_config(self.config)).differences(settings)
        if description["data"]["fingerprint"] != data["fingerprint"]:
            differences = ["other data"]
        if differences:
            raise GpnError(
                f"{self.path} holds a run with {'; '.join(differences)}. "
                "Choose another place, or replace it with --overwrite"
            )

    def begin(self, data: dict[str, Any], settings: Settings, sizes: Sizes, overwrite: bool) -> None:
        """Keeps a run with the same data and settings. Replaces another only if asked, or if it has saved nothing."""
        remove_partials(self.path)
        if not overwrite and self._has_saved:
            self.require_same(data, settings)
            return
        for file in self._contents:
            remove(file)
        fitted = {"block_rows": sizes.block_rows, "fitted_batch_size": 0 if settings.batch_size else sizes.batch_size}
        write_text(self.description, RUN.dumps({"data": data, **fitted}))
        resolved = replace(settings, batch_size=sizes.batch_size).to_dict()
        write_text(self.config, yaml.safe_dump(resolved, sort_keys=False, default_flow_style=None))

    def sizes_to_resume(self) -> Sizes | None:
        """Those that an unfinished run chose, if it did."""
        saved = RUN.read(self.description) if self.checkpoint.exists() else {}
        return Sizes(saved["block_rows"], saved["fitted_batch_size"]) if "block_rows" in saved else None

    def keep_ppr(self, rows: Path) -> None:
        if not self.ppr.exists():
            with atomic(self.ppr) as partial:
                shutil.copytree(rows, partial)

    def open_log(self, epochs_done: int) -> TextIO:
        """Drops the lines of epochs that the checkpoint does not hold: they are about to be trained again."""
        lines = self.log.read_text(encoding="utf-8").splitlines(keepends=True) if self.log.exists() else []
        write_text(self.log, "".join(lines[:epochs_done]))
        return self.log.open("a", buffering=1, encoding="utf-8")

    def finish(self, metrics: dict[str, Any]) -> None:
        write_text(self.metrics, json.dumps(metrics, indent=2) + "\n")
        remove(self.checkpoint)

    def read_metrics(self) -> dict[str, Any]:
        with reading(self.metrics):
            return json.loads(self.metrics.read_text(encoding="utf-8"))

    def copy_to(self, target: Path) -> None:
        require_vacant(target)
        with atomic(target) as partial:
            partial.mkdir()
            for own in (self.description, *self._contents):
                if own.exists():
                    (shutil.copytree if own.is_dir() else shutil.copy)(own, partial / own.name)


def _is_leftover(file: Path) -> bool:
    return file.name == _LOCK or file.name.endswith(PARTIAL_SUFFIX)
