"""What a benchmark is asked to do, and the place where it does it.

Graphs are only ever touched in fresh processes. A child inherits its parent's peak memory, so the parent stays small.
"""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gpn_dgl.bench.graphs import SHAPES, write_generated
from gpn_dgl.cache import cache_folder
from gpn_dgl.data.read import named_graph
from gpn_dgl.errors import GpnError, explain
from gpn_dgl.parallel.group import Group, Result, resolve_device
from gpn_dgl.parallel.launch import launch
from gpn_dgl.parallel.ranks import heads_several_nodes
from gpn_dgl.parallel.team import Team
from gpn_dgl.training.jobs import Conduct, TrainJob
from gpn_dgl.training.plan import planned_training
from gpn_dgl.training.run_folder import RunFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    data: str
    choices: dict[str, Any]  # of settings
    runs: int
    threads: int  # for each process
    scale: float = 1.0
    graph_seed: int = 0

    def __post_init__(self) -> None:
        if not self.is_generated and (self.scale, self.graph_seed) != (1, 0):
            raise GpnError(f"--scale and --graph-seed are for the generated graphs: {', '.join(SHAPES)}")
        if not self.is_generated and not Path(self.data).expanduser().exists():
            named_graph(Path(self.data))  # refuses a mistyped name before any process starts

    @property
    def is_generated(self) -> bool:
        return self.data in SHAPES

    @property
    def device(self) -> str:
        return resolve_device(self.choices.get("device", "auto"))


@dataclass(frozen=True)
class Workspace:
    request: Request
    folder: Path
    failed: dict[str, str] = field(default_factory=dict)
    skipped_peers: dict[str, str] = field(default_factory=dict)

    def on_workers(self, job: Callable[[Group], Result], workers: int) -> Result:
        """One worker runs without a process group, as it does in `train`. Several spread over a Slurm job's nodes."""
        job = job if workers > 1 else partial(_without_group, job)
        return launch(
            job,
            workers,
            self.request.device,
            self.request.threads,
            quiet=True,
            by_srun=workers > 1 and heads_several_nodes(),
        )

    def in_a_process(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return self.on_workers(partial(_call, work, arguments), 1)

    def data(self, growth: float = 1) -> str:
        """The user's DATA, or the file of a generated graph."""
        if not self.request.is_generated:
            return self.request.data
        file, scale = self.folder / "graph.npz", self.request.scale * growth
        self.in_a_process(write_generated, self.request.data, scale, self.request.graph_seed, file)
        return str(file)

    def job(self, data: str | Path, choices: dict[str, Any], group: Group) -> TrainJob:
        team, run = Team.of(group), RunFolder(self.folder / "timed-run")
        return group.on_leader(lambda: planned_training(data, choices, team).job(team, run, Conduct()))

    @contextmanager
    def attempting(self, what: str, is_ours: bool = True) -> Iterator[None]:
        """Notes a failure and goes on, so that it does not cost the other measurements."""
        log.info(f"Timing {what}")
        try:
            yield
        except (GpnError, MemoryError, RuntimeError) as error:
            reason = explain(error) or str(error).strip().splitlines()[-1]
            (self.failed if is_ours else self.skipped_peers)[what] = reason


@contextmanager
def opened_workspace(request: Request) -> Iterator[Workspace]:
    """It has an empty cache of its own, but shares the user's downloads. Nothing in it outlasts the benchmark."""
    with tempfile.TemporaryDirectory(dir=cache_folder("bench")) as folder:
        (Path(folder) / "datasets").symlink_to(cache_folder("datasets"))
        users_cache, os.environ["GPN_DGL_CACHE"] = str(Path(folder).parents[1]), folder
        try:
            yield Workspace(request, Path(folder))
        finally:
            os.environ["GPN_DGL_CACHE"] = users_cache


def _without_group(job: Callable[[Group], Result], group: Group) -> Result:
    return job(Group(group.device))


def _call(work: Callable[..., Result], arguments: tuple[Any, ...], _: Group) -> Result:
    return work(*arguments)
