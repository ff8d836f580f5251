"""Turns the user's choices and data into a training job."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from gpn_dgl.data.read import Data
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.shards import Shards, shards_for
from gpn_dgl.parallel.team import Team
from gpn_dgl.settings import LARGE_TRAINING_SET, Settings
from gpn_dgl.training.jobs import TrainJob
from gpn_dgl.training.run_folder import RunFolder

log = logging.getLogger(__name__)


def planned_job(
    data: Data, choices: Mapping[str, Any], team: Team, run: RunFolder, started: float, show_progress: bool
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
    return TrainJob(shards, targets, settings, run, started, show_progress)


def _resolved_settings(choices: Mapping[str, Any], shards: Shards, targets: Targets, team: Team) -> Settings:
    """Settings in which nothing is left on `auto`."""
    training_nodes, device = int(targets.class_counts.sum()), team.group.device
    settings = Settings.for_training_set(training_nodes, choices)
    settings = replace(settings, workers=team.workers, device=device.type)
    if settings.scaling == "auto":
        settings = replace(settings, scaling=shards.info["suggested_scaling"])
    if settings.precision == "auto":
        worthwhile = training_nodes >= LARGE_TRAINING_SET and not shards.info["sparse"] and _has_fast_bfloat16(device)
        settings = replace(settings, precision="bfloat16" if worthwhile else "float32")
    return settings


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
