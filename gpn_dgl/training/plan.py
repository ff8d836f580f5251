"""Turns the user's choices and data into a job that fits the workers' memory."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from gpn_dgl.data.read import Data
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.errors import GpnError
from gpn_dgl.kernels.affine import has_bfloat16
from gpn_dgl.memory import GIB, free_host_memory, in_words, require_host_memory
from gpn_dgl.parallel.shards import Shards, shards_for
from gpn_dgl.parallel.team import Team
from gpn_dgl.settings import LARGE_TRAINING_SET, Settings
from gpn_dgl.training.footprint import Footprint
from gpn_dgl.training.jobs import TrainJob
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.sizing import Sizes, prediction_sizes, training_sizes

log = logging.getLogger(__name__)

_PROGRAM_BYTES = 0.5 * GIB  # a worker's libraries, or its context on a GPU
_USABLE_SHARE = 0.85


def planned_job(
    data: Data,
    choices: Mapping[str, Any],
    team: Team,
    run: RunFolder,
    started: float,
    show_progress: bool,
    overwrite: bool,
) -> TrainJob:
    """Reads, checks and shards the data. Nothing is written to `run` yet."""
    shards = shards_for(data, team.workers)
    targets = Targets.from_labels(shards.labels, shards.roles, Settings(**choices).split_seed)
    settings = _resolved_settings(choices, shards, targets, team)
    log.info(
        f"Run: {shards.info['nodes']:,} nodes, {shards.info['features']:,} features with scaling {settings.scaling}; "
        f"{settings.workers} worker(s) on {settings.device}, {settings.precision}"
    )
    if not len(targets.seen(Role.VALID)):
        log.warning(f"No validation nodes: training cannot stop early, and keeps the last of {settings.epochs} epochs")
    footprint = Footprint.for_training(shards, settings, targets)
    resumed = None if overwrite else run.sizes_to_resume()
    sizes = training_sizes(footprint, _room(footprint, team, settings.memory), settings.device, resumed)
    if sizes.batch_size != settings.batch_size:
        log.warning(f"One batch would not fit in memory: training in batches of at most {sizes.batch_size:,} nodes")
    if sizes.resident_rows < footprint.own_nodes:
        log.info(f"Memory: a worker keeps up to {sizes.resident_rows:,} nodes at hand, and streams the others")
    return TrainJob(shards, targets, settings, sizes, run, started, show_progress)


def planned_prediction(data: Data, model: Trained, team: Team, memory: float) -> tuple[Shards, Sizes]:
    shards = shards_for(data, team.workers)
    if shards.info["features"] != model.network.features:
        raise GpnError(f"the model needs {model.network.features} features, but the data has {shards.info['features']}")
    footprint = Footprint.of(shards, model.settings, len(model.classes))
    return shards, prediction_sizes(footprint, _room(footprint, team, memory), team.group.device.type)


def _room(footprint: Footprint, team: Team, memory: float) -> float:
    """The bytes that each worker may fill on its device. The leader's host and device stand for all."""
    device, workers = team.group.device, team.workers_on_this_host
    unstarted = workers if team.workers > team.group.size else 0
    on_host = workers * footprint.bookkeeping + unstarted * _PROGRAM_BYTES
    pushes = footprint.settings.operator == "push"
    require_host_memory(
        on_host + pushes * workers * footprint.pushing("cpu"),
        f"handling this graph with {workers} worker(s) on one host",
        "fewer workers on each host would help",
    )
    free = (free_host_memory() - on_host) / workers
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = (torch.cuda.mem_get_info(device)[0] + unused) / -(-workers // torch.cuda.device_count()) - _PROGRAM_BYTES
        if pushes and footprint.pushing("cuda") > _USABLE_SHARE * free:
            raise GpnError(
                f"push needs the graph's {in_words(footprint.pushing('cuda'))} of edges on each GPU, which has "
                f"{in_words(free)} free; a larger GPU or device cpu would help"
            )
    return min(_USABLE_SHARE * free, memory * GIB or math.inf)


def _resolved_settings(choices: Mapping[str, Any], shards: Shards, targets: Targets, team: Team) -> Settings:
    """Settings in which nothing is left on `auto`."""
    training_nodes, device = int(targets.class_counts.sum()), team.group.device
    settings = Settings.for_training_set(training_nodes, choices)
    settings = replace(settings, workers=team.workers, device=device.type)
    if settings.scaling == "auto":
        settings = replace(settings, scaling=shards.info["suggested_scaling"])
    if settings.precision == "auto":
        worthwhile = training_nodes >= LARGE_TRAINING_SET and not shards.info["sparse"] and has_bfloat16(device)
        settings = replace(settings, precision="bfloat16" if worthwhile else "float32")
    return settings
