"""The functions behind the commands."""

import shutil
import tempfile
import time
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpn_dgl.api.model import Model, Place
from gpn_dgl.config_file import layered_choices
from gpn_dgl.data.read import Data, read_graph
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.folder import StudyFolder
from gpn_dgl.evaluation.results import write_results
from gpn_dgl.evaluation.study import study_and_settings
from gpn_dgl.parallel.operators import whole_diffusion
from gpn_dgl.parallel.sharding import write_shards
from gpn_dgl.parallel.team import assembled_team
from gpn_dgl.ppr.operator import Diffusion
from gpn_dgl.rules import NOT_NEGATIVE
from gpn_dgl.settings import CHECKPOINT_EVERY_S, MAX_WORKERS, THREADS, Settings, checked
from gpn_dgl.training.jobs import Conduct
from gpn_dgl.training.plan import begun_training
from gpn_dgl.training.run_folder import RunFolder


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
