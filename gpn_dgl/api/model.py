"""A finished run: it predicts, explains and reports."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.node_lists import NodeList, listed_ids
from gpn_dgl.data.read import Data, read_graph
from gpn_dgl.data.tables.source import as_tables
from gpn_dgl.errors import GpnError
from gpn_dgl.files import write_text
from gpn_dgl.model.conformal import nodes_for
from gpn_dgl.parallel.group import Result
from gpn_dgl.parallel.team import Team, assembled_team
from gpn_dgl.report.doubts import Usual
from gpn_dgl.report.explanation import Explanation, as_frame, explained
from gpn_dgl.report.outcome import Outcome
from gpn_dgl.report.review import new_queue
from gpn_dgl.rules import between
from gpn_dgl.settings import COVERAGE, QUEUE_LENGTH, QUEUE_LENGTHS, Settings
from gpn_dgl.text import listed
from gpn_dgl.training.jobs import PredictJob
from gpn_dgl.training.outward import Outward
from gpn_dgl.training.plan import planned_prediction
from gpn_dgl.training.predict import with_sets
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.tables import read_table, require_table_name, write_table

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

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
        only: NodeList | None = None,
    ) -> "DataFrame":
        """A row for each node of `data`, which needs no labels, or else of the training graph.

        `out` is a `.parquet` or `.csv` file to write them to as well. With a `coverage`, each node also gets a set of
        classes that holds the true one for that share of the nodes, or `per_class` of each class's nodes. `only` lists
        the ids to score, or is a file of them.
        """
        file = None if out is None else self._target(out, data, only)
        where = Settings(workers=workers, device=device, memory=memory)
        table = self._consumed(data, only, pa.concat_tables, self._thresholds(coverage, per_class), where)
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
        only: NodeList | None = None,
    ) -> int:
        """Like `predict`, for tables too large to hold: writes block by block, and returns the number of rows."""
        write = partial(write_table, path=self._target(out, data, only))
        where = Settings(workers=workers, device=device, memory=memory)
        return self._consumed(data, only, write, self._thresholds(coverage, per_class), where)

    def read_graph(self, data: Data) -> Graph:
        """`data` with its tables read as they were in training, for several calls that would each read it."""
        return read_graph(data, self._trained.schema)

    def explain(self, node: Any, data: Data | None = None) -> Explanation:
        """Which nodes supplied the evidence of the node with that id, in `data` or else in the training graph."""
        self._require_unchanged()
        return explained(self._outward(data), str(node), self._usual)

    def review_queue(
        self,
        length: int = QUEUE_LENGTH,
        data: Data | None = None,
        out: Place | None = None,
        workers: int = 0,
        device: str = "auto",
        memory: float = 0,
    ) -> "DataFrame":
        """The nodes that a person should look at first, each with its doubts. The other arguments are `predict`'s."""
        file, length = None if out is None else self._target(out, data, None), between(1).checked("length", length)
        where = Settings(workers=workers, device=device, memory=memory)
        self._require_unchanged()
        with assembled_team(where.workers, where.device) as team:
            if data is None:
                queue = Outcome.of(self._run, self._trained).review_queue(length)
            else:
                job = self._planned(data, team, where.memory)
                queue = team.run(replace(job, consume=partial(new_queue, self._run, job.shards, self._trained, length)))
            if file:
                team.group.on_leader(lambda: write_table(iter([queue]), file))
        return as_frame(queue)

    def report(self, out: Place | None = None, queue: int = QUEUE_LENGTH) -> Path:
        """Writes one HTML file, by default `report.html` in the run, with a review `queue` of that many nodes."""
        from gpn_dgl.report.page import report_page  # matplotlib is slow to import

        file = self._run.report if out is None else Path(out).expanduser()
        if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
            raise GpnError(f"cannot write the report to {file}: it must be a file that ends in .html")
        self._require_unchanged()
        outcome = Outcome.of(self._run, self._trained)
        write_text(file, report_page(self._run, outcome, QUEUE_LENGTHS.checked("queue", queue)))
        return file

    def save(self, path: Place) -> None:
        """Copies the run to a new folder, which `load` and `gpn-dgl predict` open."""
        self._require_unchanged()
        target = Path(path).expanduser()
        if target.resolve() != self.path.resolve():
            self._run.copy_to(target)

    def _require_unchanged(self) -> None:
        if self._run.read_metrics()["timing"] != self.metrics["timing"]:  # no two runs take the very same times
            raise GpnError(f"{self.path} now holds another run; load it again")

    def _target(self, out: Place, data: Data | None, only: NodeList | None) -> Path:
        file = Path(out).expanduser()
        require_table_name(file)
        if self._run.owns(file):
            raise GpnError(f"{file} belongs to the run; choose another file")
        inputs = tables.files() if (tables := as_tables(data)) else []
        inputs += [Path(only).expanduser()] if isinstance(only, str | PathLike) else []
        if os.path.realpath(file) in map(os.path.realpath, inputs):
            raise GpnError(f"{file} is one of the inputs; choose another file")
        return file

    def _thresholds(self, coverage: float | None, per_class: bool) -> list[float] | None:
        if coverage is None:
            if per_class:
                raise GpnError("per_class needs a coverage")
            return None
        coverage = COVERAGE.checked("coverage", coverage)
        thresholds = self._trained.conformal.thresholds(coverage, len(self.classes), per_class)
        if per_class and (scarce := self.classes[np.equal(thresholds, 0)].tolist()):
            log.warning(
                f"Every set holds {listed(scarce)}: a class needs {nodes_for(coverage):,} held-out nodes of its own. "
                "Train with a larger --holdout or more labels, or leave out --per-class"
            )
        return thresholds

    @cached_property
    def _usual(self) -> Usual:
        return Usual.of_run(self._run, len(self.classes))

    @cached_property
    def _training_graph(self) -> Outward:
        return Outward.of_run(self._run, self._trained)

    def _outward(self, data: Data | None) -> Outward:
        return self._training_graph if data is None else Outward.of_data(data, self._run, self._trained)

    def _listed(self, data: Data | None, only: NodeList) -> pa.Table:
        ids = listed_ids(only, self._trained.schema.key_columns.get("id"))
        graph = self._outward(data)
        return graph.predictions(graph.finder.places(ids))

    def _consumed(
        self,
        data: Data | None,
        only: NodeList | None,
        consume: Callable[[Iterator[pa.Table]], Result],
        thresholds: list[float] | None,
        where: Settings,
    ) -> Result:
        finish = partial(_with_sets, consume, self.classes, thresholds) if thresholds else consume
        if data is None:
            self._require_unchanged()
            if only is None:
                return finish(read_table(self._run.predictions))
        with assembled_team(where.workers, where.device) as team:
            if only is not None:
                return team.group.on_leader(lambda: finish(iter([self._listed(data, only)])))
            return team.run(replace(self._planned(data, team, where.memory), consume=finish))

    def _planned(self, data: Data, team: Team, memory: float) -> PredictJob:
        return team.group.on_leader(lambda: planned_prediction(data, self._trained, self._run, team, memory))


def _with_sets(
    consume: Callable[[Iterator[pa.Table]], Result],
    classes: np.ndarray,
    thresholds: list[float],
    tables: Iterator[pa.Table],
) -> Result:
    return consume(with_sets(table, classes, thresholds) for table in tables)
