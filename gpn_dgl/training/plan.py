"""Turns the user's choices and data into a job that fits the workers' memory."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from gpn_dgl.data.read import Data
from gpn_dgl.data.shards import Shards
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.errors import GpnError
from gpn_dgl.kernels.affine import has_bfloat16
from gpn_dgl.parallel.sharding import shards_for
from gpn_dgl.parallel.team import Team
from gpn_dgl.settings import LARGE_TRAINING_SET, Extent, Settings
from gpn_dgl.training.checkpoint import Checkpoint
from gpn_dgl.training.footprint import Footprint
from gpn_dgl.training.jobs import Conduct, PredictJob, TrainJob
from gpn_dgl.training.room import room_for_each_worker
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.sizing import Sizes, prediction_sizes, training_sizes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What the user asked for, whatever the memory."""

    shards: Shards
    targets: Targets
    settings: Settings

    @property
    def data_description(self) -> dict[str, Any]:
        return {name: self.shards.info[name] for name in ("fingerprint", "nodes", "edges", "features")}

    @property
    def footprint(self) -> Footprint:
        train, valid = len(self.targets.seen(Role.TRAIN)), len(self.targets.stopping)
        return Footprint.of(self.shards, self.settings, len(self.targets.classes), train, valid)

    def job(self, team: Team, run: RunFolder, conduct: Conduct, resumed: Checkpoint | None = None) -> TrainJob:
        footprint, settings = self.footprint, self.settings
        room = room_for_each_worker(footprint, team, settings.memory)
        fitted = resumed and run.fitted_sizes()
        sizes = training_sizes(footprint, room, settings.device, Sizes(*fitted) if fitted else None)
        if sizes.batch_size != settings.batch_size:
            log.warning(f"One batch did not fit in memory: training in batches of at most {sizes.batch_size:,} nodes")
        if sizes.resident_rows < footprint.own_nodes:
            log.info(f"Memory: a worker keeps up to {sizes.resident_rows:,} nodes at hand, and streams the others")
        settings = replace(settings, batch_size=sizes.batch_size)
        if resumed:
            resumed.require_for(self.shards.info["fingerprint"], settings)
        return TrainJob(self.shards, self.targets, settings, sizes, run, conduct, resumed)


def begun_training(
    data: Data,
    choices: Mapping[str, Any],
    team: Team,
    run: RunFolder,
    overwrite: bool,
    conduct: Conduct,
    held: ExitStack,
) -> TrainJob | None:
    """Starts or resumes `run`, whose lock goes to `held`. None if it is finished. Bad input changes nothing in it."""
    run.require_usable()
    is_new, only_reads = not run.description.exists(), run.is_finished and not overwrite
    if not (is_new or only_reads):
        held.enter_context(run.locked())
    if not is_new and run.has_saved and (not overwrite or run.is_this_jobs_own(choices)):
        run.require_same_choices(choices)
        plan = planned_training(data, run.with_own_defaults(choices), team)
        run.require_same(plan.data_description, plan.settings)
        if only_reads or run.is_finished:
            log.info(f"{run.path} already holds this run, finished; --overwrite trains it again")
            return None
        return plan.job(team, run, conduct, Checkpoint.latest(run))

    plan = planned_training(data, choices, team)
    job = plan.job(team, run, conduct)
    if is_new:  # only now, so that bad input leaves no folder
        held.enter_context(run.locked())
        if run.has_saved and not overwrite:
            raise GpnError(f"another job has meanwhile trained in {run.path}")
    run.begin(plan.data_description, plan.settings, job.sizes.block_rows, job.sizes.batch_size)
    return job


def planned_training(data: Data, choices: Mapping[str, Any], team: Team) -> Plan:
    """Reads, checks and shards the data."""
    shards = shards_for(data, team.workers)
    targets = Targets.from_labels(shards.labels, shards.roles, Settings(**choices).split_seed, shards.schema)
    settings = _resolved_settings(choices, shards, targets, team)
    log.info(
        f"Run: {shards.info['nodes']:,} nodes, {shards.info['features']:,} features with scaling {settings.scaling}; "
        f"{settings.workers} worker(s) on {settings.device}, {settings.precision}"
    )
    targets = targets.holding_out(settings.holdout, settings.split_seed)
    if not len(targets.stopping):
        log.warning(
            f"No validation nodes: training cannot stop early, and keeps the last of {settings.epochs} epochs. "
            "The probabilities will not be calibrated, and there will be no prediction sets"
        )
    return Plan(shards, targets, settings)


def planned_prediction(data: Data, model: Trained, run: RunFolder, team: Team, memory: float) -> PredictJob:
    shards = shards_for(data, team.workers, model.schema)
    model.require_features(shards.info["features"], shards.schema)
    footprint = Footprint.of(shards, model.settings, len(model.classes))
    sizes = prediction_sizes(footprint, room_for_each_worker(footprint, team, memory), team.group.device.type)
    return PredictJob(shards, model, sizes, run.ppr)


def _resolved_settings(choices: Mapping[str, Any], shards: Shards, targets: Targets, team: Team) -> Settings:
    """Settings in which nothing is left on `auto`."""
    training_nodes, device = int(targets.class_counts.sum()), team.group.device
    extent = Extent(shards.info["nodes"], training_nodes, shards.info["features"], len(targets.classes))
    settings = Settings.for_graph(extent, choices)
    settings = replace(settings, workers=team.workers, device=device.type)
    if settings.scaling == "auto":
        suggested = shards.info["suggested_scaling"]
        settings = replace(settings, scaling="unit" if suggested == "row" and settings.is_calibrated else suggested)
    if settings.precision == "auto":
        worthwhile = training_nodes >= LARGE_TRAINING_SET and not shards.info["sparse"] and has_bfloat16(device)
        settings = replace(settings, precision="bfloat16" if worthwhile else "float32")
    return settings
