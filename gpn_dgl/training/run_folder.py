"""The files of a run, and the rules that keep a run from being lost."""

import json
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import yaml
from filelock import FileLock, Timeout

from gpn_dgl.config_file import read_config
from gpn_dgl.errors import GpnError, advising, reading
from gpn_dgl.files import PARTIAL_SUFFIX, Format, atomic, remove, remove_partials, require_vacant, write_text
from gpn_dgl.parallel.ranks import slurm_job, slurm_restarts
from gpn_dgl.settings import Extent, Settings

RUN = Format("gpn-dgl-run", 1)
_LOCK = ".lock"
_DATA_SIZES = ("nodes", "edges", "features")


class RunFolder:
    """`run.json` is written first and marks the folder as a run. `metrics.json` is written last and marks it done."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.description = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.log = self.path / "log.jsonl"
        self.ppr = self.path / "ppr"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.previous_checkpoint = self.path / "checkpoint-previous.safetensors"
        self.model = self.path / "model.safetensors"
        self.predictions = self.path / "predictions.parquet"
        self.nodes = self.path / "nodes"
        self.report = self.path / "report.html"
        self.metrics = self.path / "metrics.json"

    @property
    def _contents(self) -> list[Path]:
        """In the order in which to remove them."""
        checkpoints = self.previous_checkpoint, self.checkpoint
        results = self.report, self.predictions, self.nodes, self.model
        return [*checkpoints, self.metrics, *results, self.log, self.ppr, self.config]

    @property
    def is_finished(self) -> bool:
        return self.metrics.exists()

    def owns(self, file: Path) -> bool:
        return file.resolve() in [own.resolve() for own in (self.description, *self._contents)]

    def require_usable(self) -> None:
        """Refuses a place that holds anything but a run."""
        if self.description.exists():
            with advising("Restore it, or delete the folder to start anew"):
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
            remove_partials(self.path)
            yield

    @property
    def has_saved(self) -> bool:
        return self.is_finished or self.checkpoint.exists() or self.previous_checkpoint.exists()

    def settings(self) -> Settings:
        if not (saved := read_config(self.config)):
            raise GpnError(f"{self.config} is empty; restore it, or start anew with --overwrite")
        return Settings(**saved)

    def fitted_sizes(self) -> tuple[int, int] | None:
        """The block rows and the batch size that the run chose, if it did."""
        saved = RUN.read(self.description)
        return (saved["block_rows"], saved["fitted_batch_size"]) if "block_rows" in saved else None

    def with_own_defaults(self, choices: Mapping[str, Any]) -> dict[str, Any]:
        """A run goes on with the variant and the precision that it began with, which may no longer be the defaults."""
        saved, own = self.settings(), dict(choices)
        if "variant" not in read_config(self.config):
            own.setdefault("variant", saved.variant)
        if own.get("precision", "auto") == "auto":
            own["precision"] = saved.precision
        return own

    def _differences(self, choices: Mapping[str, Any]) -> list[str]:
        """Those that show without the data, whose sizes decide between the sets of defaults."""
        saved, choices, found = self.settings(), self.with_own_defaults(choices), []
        for nodes, training_nodes, features in product((0, sys.maxsize), repeat=3):
            extent = Extent(nodes, training_nodes, features, classes=saved.latent)
            wanted = Settings.for_graph(extent, choices).to_dict()
            definite = {name: value for name, value in wanted.items() if value != "auto"}
            definite["batch_size"] = definite["batch_size"] or saved.batch_size
            found.append(saved.differences(replace(saved, **definite)))
        return min(found, key=len)

    def require_same_choices(self, choices: Mapping[str, Any]) -> None:
        self._refuse(self._differences(choices) if self.has_saved else [])

    def require_same(self, data: dict[str, Any], settings: Settings) -> None:
        description = RUN.read(self.description)
        if (saved := description["data"])["fingerprint"] != data["fingerprint"]:
            sizes = [f"{saved[name]:,} {name}, not {data[name]:,}" for name in _DATA_SIZES if saved[name] != data[name]]
            self._refuse(
                [f"other data ({'; '.join(sizes) or 'as large, but with other edges, features, labels or split'})"]
            )
        settings = replace(settings, batch_size=settings.batch_size or description.get("fitted_batch_size", 0))
        self._refuse(self.settings().differences(settings))

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            raise GpnError(
                f"{self.path} holds a run with {'; '.join(differences)}. "
                "Choose another place, delete that folder, or replace it with --overwrite"
            )

    def is_this_jobs_own(self, choices: Mapping[str, Any]) -> bool:
        """Whether Slurm has requeued the job that began the run. Its `--overwrite` has then done its work."""
        if not slurm_restarts():
            return False
        return RUN.read(self.description).get("slurm_job") == slurm_job() and not self._differences(choices)

    def begin(self, data: dict[str, Any], settings: Settings, block_rows: int, batch_size: int) -> None:
        """Replaces the run that is here."""
        for file in self._contents:
            remove(file)
        fitted = {"block_rows": block_rows, "fitted_batch_size": 0 if settings.batch_size else batch_size}
        write_text(self.description, RUN.dumps({"data": data, **fitted, "slurm_job": slurm_job()}))
        resolved = replace(settings, batch_size=batch_size).to_dict()
        write_text(self.config, yaml.safe_dump(resolved, sort_keys=False, default_flow_style=None))

    def keep_ppr(self, rows: Path) -> None:
        if not self.ppr.exists():
            with atomic(self.ppr) as partial:
                partial.mkdir()
                for file in rows.iterdir():  # copytree would hide the cause of a failure
                    shutil.copyfile(file, partial / file.name)

    @property
    def epochs_logged(self) -> int:
        return self.log.read_bytes().count(b"\n") if self.log.exists() else 0

    def open_log(self, epochs_done: int) -> TextIO:
        """Drops the lines of epochs that the checkpoint does not hold: they are about to be trained again."""
        lines = self.log.read_text(encoding="utf-8").splitlines(keepends=True) if self.log.exists() else []
        write_text(self.log, "".join(lines[:epochs_done]))
        return self.log.open("a", buffering=1, encoding="utf-8")

    def finish(self, metrics: dict[str, Any]) -> None:
        write_text(self.metrics, json.dumps(metrics, indent=2) + "\n")
        remove(self.previous_checkpoint)
        remove(self.checkpoint)

    def read_metrics(self) -> dict[str, Any]:
        with reading(self.metrics):
            return json.loads(self.metrics.read_text(encoding="utf-8"))

    def read_log(self) -> list[dict[str, Any]]:
        with reading(self.log):
            return list(map(json.loads, self.log.read_text(encoding="utf-8").splitlines()))

    def data_sizes(self) -> dict[str, int]:
        data = RUN.read(self.description)["data"]
        return {name: data[name] for name in _DATA_SIZES}

    def copy_to(self, target: Path) -> None:
        require_vacant(target)
        with atomic(target) as partial:
            partial.mkdir()
            for own in (self.description, *self._contents):
                if own.exists():
                    (shutil.copytree if own.is_dir() else shutil.copy)(own, partial / own.name)


def _is_leftover(file: Path) -> bool:
    return file.name == _LOCK or file.name.endswith(PARTIAL_SUFFIX)
