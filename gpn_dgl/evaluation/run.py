"""Runs the trials that a folder does not hold yet."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from gpn_dgl.data.graph import Graph
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.experiments import RUN
from gpn_dgl.evaluation.folder import RECORD, StudyFolder
from gpn_dgl.evaluation.problem import View
from gpn_dgl.evaluation.shifts import NOISES
from gpn_dgl.evaluation.study import PAPER_METHODS, SETTINGS, Study
from gpn_dgl.evaluation.trial import NOISE_SHARES, Trial
from gpn_dgl.files import write_text
from gpn_dgl.memory import require_host_memory
from gpn_dgl.parallel.group import Group
from gpn_dgl.settings import PLACEMENT

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EvaluationJob:
    """Each worker takes whole trials."""

    graph: Graph
    study: Study
    choices: dict[str, Any]
    folder: StudyFolder

    @classmethod
    def begun(
        cls, graph: Graph, study: Study, choices: dict[str, Any], folder: StudyFolder, workers: int
    ) -> "EvaluationJob":
        """Bad input leaves no folder."""
        first = Trial(View(graph), study, choices, *study.trials[0])
        with _without_training_messages():
            settings, left_out = first.clean.problem.settings.to_dict(), first.left_out_classes.tolist()
        if graph.roles is not None:
            log.info("The data has its own split, which every trial keeps: they differ in their seeds alone")
        if graph.topology.weights is not None:
            log.info("Only the methods that diffuse by PPR use the edges' weights")
        if "left-out" in study.experiments and not left_out:
            if study.experiments == ("left-out",):
                raise GpnError("the experiment left-out needs at least three classes")
            log.info("With two classes, none can be left out")
            study = replace(study, experiments=tuple(name for name in study.experiments if name != "left-out"))
        nodes, features = graph.features.shape
        if "noise" in study.experiments:
            needed = workers * 4 * (len(NOISES) + 1) * max(NOISE_SHARES) * nodes * features
            require_host_memory(
                needed, "the noisy feature rows", "leave out the experiment noise, or use fewer workers"
            )
        description = {
            "data": {
                "fingerprint": graph.fingerprint(),
                "nodes": nodes,
                "edges": graph.topology.edges,
                "features": features,
            },
            "conditions": {
                "left_out": left_out if "left-out" in study.experiments else None,
                "paper_preset": study.paper_preset if {*study.methods} & {*PAPER_METHODS} else None,
            },
            "settings": {name: settings[name] for name in SETTINGS if name not in PLACEMENT},
        }
        folder.begin(description)
        return cls(graph, study, choices, folder)

    def __call__(self, group: Group) -> None:
        view, trials = View(self.graph), group.on_leader(self.due)
        for number, (split, seed) in enumerate(trials[group.rank :: group.size]):
            trial = Trial(view, self.study, self.choices, split, seed, group.device)
            for method in self.study.methods:
                start, experiments = time.perf_counter(), self._missing(split, seed, method)
                for experiment in experiments:
                    self._record(trial, method, experiment)
                if experiments:
                    place = (
                        f"Trial {number * group.size + group.rank + 1} of {len(trials)} (split {split}, seed {seed})"
                    )
                    log.info(f"{place}: {method} in {time.perf_counter() - start:.1f} s")
        group.total(0)  # waits for the others

    def due(self) -> list[tuple[int, int]]:
        return [trial for trial in self.study.trials if any(self._missing(*trial, name) for name in self.study.methods)]

    def _missing(self, split: int, seed: int, method: str) -> list[str]:
        return [name for name in self.study.experiments if not self.folder.record(split, seed, method, name).exists()]

    def _record(self, trial: Trial, method: str, experiment: str) -> None:
        with torch.no_grad(), _without_training_messages(but_warnings=method == "gpn"):
            found = RUN[experiment](trial, method)
        key: dict[str, Any] = {"split": trial.split, "seed": trial.seed, "method": method, "experiment": experiment}
        write_text(self.folder.record(**key), RECORD.dumps(key | found))


@contextmanager
def _without_training_messages(but_warnings: bool = False) -> Iterator[None]:
    """Hundreds of runs would each describe the graph."""
    package = logging.getLogger("gpn_dgl")
    level = package.level
    package.setLevel(max(level, logging.WARNING) if but_warnings else logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)
