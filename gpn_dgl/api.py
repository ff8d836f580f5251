"""The Python interface. The command line calls these same functions."""

import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
import torch

from gpn_dgl.config_file import layered_choices
from gpn_dgl.data.read import Data
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.folder import StudyFolder
from gpn_dgl.evaluation.results import write_results
from gpn_dgl.evaluation.study import study_and_settings
from gpn_dgl.parallel.group import Result
from gpn_dgl.parallel.operators import whole_diffusion
from gpn_dgl.parallel.shards import read_graph, write_shards
from gpn_dgl.parallel.team import assembled_team
from gpn_dgl.ppr.operator import Diffusion
from gpn_dgl.rules import NOT_NEGATIVE
from gpn_dgl.settings import CHECKPOINT_EVERY_S, COVERAGE, MAX_WORKERS, THREADS, Settings, checked
from gpn_dgl.training.jobs import Conduct, PredictJob
from gpn_dgl.training.plan import begun_training, planned_prediction
from gpn_dgl.training.predict import with_sets
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.tables import read_table, require_table_name, write_table

if TYPE_CHECKING:
    from pandas import DataFrame

Place: TypeAlias = str | PathLike[str]


class Model:
    """A finished run, from `fit` or `load`.

    `network` is its `GPN` on the CPU, `scaling` its feature scaling and `classes` the labels of its outputs.
    `settings` and `metrics` are what `config.yaml` and `metrics.json` hold.
    """

    def __init__(self, run: RunFolder) -> None:
        run.require_finished()
        self._trained = trained = Trained.read(run.model)
        self.network, self.scaling = trained.network, trained.scaling
        self.classes, self.settings = trained.classes, trained.settings
        self.metrics = run.read_metrics()
        self._run = run

    @property
    def path(self) -> Path:
        return self._run.path

    def predict(
        self,
        data: Data | None = None,
        out: Place | None = None,
        workers: int = 0,
        device: str = "auto",
        memory: float = 0,
        coverage: float | None = None,
        per_class: bool = False,
    ) -> "DataFrame":
        """A row for each node of `data`, which needs no labels, or else of the training graph.

        `out` is a `.parquet` or `.csv` file to write them to as well. With a `coverage`, each node also gets a set of
        classes that holds the true one for that share of the nodes, or `per_class` of each class's nodes.
        """
        file = None if out is None else self._target(out)
        table = self._consumed(
            data, pa.concat_tables, self._thresholds(coverage, per_class), workers=workers, device=device, memory=memory
        )
        if file:
            write_table(iter([table]), file)
        return table.to_pandas()

    def write_predictions(
        self,
        out: Place,
        data: Data | None = None,
        workers: int = 0,
        device: str = "auto",
        memory: float = 0,
        coverage: float | None = None,
        per_class: bool = False,
    ) -> int:
        """Like `predict`, for tables too large to hold: writes block by block, and returns the number of rows."""
        write = partial(write_table, path=self._target(out))
        return self._consumed(
            data, write, self._thresholds(coverage, per_class), workers=workers, device=device, memory=memory
        )

    def save(self, path: Place) -> None:
        """Copies the run to a new folder, which `load` and `gpn-dgl predict` open."""
        self._require_unchanged()
        target = Path(path).expanduser()
        if target.resolve() != self.path.resolve():
            self._run.copy_to(target)

    def _require_unchanged(self) -> None:
        if self._run.read_metrics()["timing"] != self.metrics["timing"]:  # no two runs take the very same times
            raise GpnError(f"{self.path} now holds another run; load it again")

    def _target(self, out: Place) -> Path:
        file = Path(out).expanduser()
        require_table_name(file)
        if self._run.owns(file):
            raise GpnError(f"{file} belongs to the run; choose another file")
        return file

    def _thresholds(self, coverage: float | None, per_class: bool) -> list[float] | None:
        if coverage is None:
            if per_class:
                raise GpnError("per_class needs a coverage")
            return None
        return self._trained.conformal.thresholds(COVERAGE.checked("coverage", coverage), len(self.classes), per_class)

    def _consumed(
        self,
        data: Data | None,
        consume: Callable[[Iterator[pa.Table]], Result],
        thresholds: list[float] | None,
        **given: Any,
    ) -> Result:
        where = Settings(**given)
        if data is None:
            self._require_unchanged()
            stored = read_table(self._run.predictions)
            return consume((with_sets(table, self.classes, thresholds) for table in stored) if thresholds else stored)
        with assembled_team(where.workers, where.device) as team:
            shards, sizes = team.group.on_leader(lambda: planned_prediction(data, self._trained, team, where.memory))
            return team.run(PredictJob(shards, self._trained, sizes, self._run.ppr, consume, thresholds))


def fit(
    data: Data,
    out: Place | None = None,
    *,
    config: Place | None = None,
    overwrite: bool = False,
    progress: bool = True,
    checkpoint_every: float = CHECKPOINT_EVERY_S,
    threads: int = 0,
    **settings: Any,
) -> Model:
    """Trains on `data`. Keyword `settings` override the YAML file `config`, which overrides the preset.

    The run goes to the folder `out`, where an unfinished one is resumed. Without `out` it lasts as long as the
    returned model, unless that is saved. A checkpoint is written after `checkpoint_every` seconds, and on a signal to
    stop. Under torchrun or srun, every process makes this call.

    >>> model = fit("demo", epochs=30, progress=False)
    >>> model.predict().nlargest(5, "epistemic").shape  # the five nodes with the least evidence
    (5, 11)
    """
    every_s = NOT_NEGATIVE.checked("checkpoint_every", checkpoint_every)
    conduct = Conduct(time.time(), progress, every_s, THREADS.checked("threads", threads))
    choices = layered_choices(config, checked(settings))
    with ExitStack() as stack, ExitStack() as unless_finished:
        team = stack.enter_context(assembled_team(choices.get("workers", 0), choices.get("device", "auto")))
        if out is None and team.group.size > 1:
            raise GpnError("under torchrun or srun, fit needs `out`: a folder that all workers can reach")
        run = RunFolder(tempfile.mkdtemp(prefix="gpn-dgl-run-") if out is None else out)
        if out is None:
            unless_finished.callback(shutil.rmtree, run.path)

        if job := team.group.on_leader(lambda: begun_training(data, choices, team, run, overwrite, conduct, stack)):
            team.run(job)
        model = Model(run)
        weakref.finalize(model, unless_finished.pop_all().close)
    return model


def load(run: Place) -> Model:
    """Opens a finished run. Nothing in it is unpickled."""
    return Model(RunFolder(run))


def evaluate(data: Data, out: Place, *, config: Place | None = None, **options: Any) -> dict[str, Any]:
    """Runs the paper's experiments for GPN and its baselines, and returns what `out/results.json` then holds.

    `options` are `gpn-dgl evaluate`'s flags. The same call again resumes; one with more trials or methods adds them.
    """
    from gpn_dgl.evaluation.run import EvaluationJob  # needs DGL and torchmetrics, which are slow to import

    (study, choices), folder = study_and_settings(options, config), StudyFolder(Path(out).expanduser().absolute())
    with assembled_team(choices.pop("workers", 0), choices.get("device", "auto")) as team:
        team.group.on_leader(folder.require_usable)
        job = EvaluationJob.begun(read_graph(data), study, choices, folder, team.workers_on_this_host)
        if team.group.on_leader(job.due):
            team.run(job)
        return team.group.on_leader(lambda: write_results(folder))


def prepare(data: Data, out: Place, shards: int) -> dict[str, Any]:
    """Validates `data`, writes it to the new folder `out` in that many shards, and returns the manifest.

    The same call again goes on with an interrupted one, or finds its work done.
    """
    if not isinstance(shards, int | np.integer) or not 1 <= shards <= MAX_WORKERS:
        raise GpnError(f"shards must be a whole number from 1 to {MAX_WORKERS:,}, not {shards!r}")
    folder = Path(out).expanduser()
    with assembled_team(device="cpu") as team:
        return team.group.on_leader(lambda: write_shards(data, int(shards), folder).info)


def diffusion(data: Data, settings: Settings | None = None, device: str | torch.device = "cpu") -> Diffusion:
    """The PPR operator for your own training loop: a function from nodes x classes to nodes x classes.

    >>> diffusion("demo")(torch.ones(2000, 1)).allclose(torch.ones(1))  # push rows sum to 1
    True
    """
    return whole_diffusion(read_graph(data).topology, settings or Settings(), torch.device(device))
