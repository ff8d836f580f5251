"""`bench scaling`: the training step on ever more workers.

Strong scaling keeps the graph. Weak scaling gives each worker as many nodes: a generated graph grows with the
workers, and a user's graph is divided for the most workers, of which fewer get only their own parts.
"""

import socket
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from gpn_dgl.allocator import freed_memory_kept
from gpn_dgl.bench.graphs import subgraph
from gpn_dgl.bench.machine import usable_cores
from gpn_dgl.bench.measure import peak_gib, spread
from gpn_dgl.bench.meter import MeteredGroup
from gpn_dgl.bench.own_stages import timed_pass
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.data.read import read_graph
from gpn_dgl.files import remove
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.partition import partition
from gpn_dgl.parallel.sharding import write_shards
from gpn_dgl.parallel.team import Team
from gpn_dgl.training.plan import planned_training
from gpn_dgl.training.trainer import Trainer


def measure_scaling(space: Workspace, modes: Sequence[str], counts: Sequence[int], only: int | None) -> dict[str, Any]:
    """All counts get the settings that the fewest workers resolve, even if `only` another one is measured."""
    choices, rows = space.request.choices, []
    fixed = None if space.request.is_generated and "strong" not in modes else space.data()
    if only not in (None, counts[0]) and "strong" not in modes:
        smallest = _prepared(space, fixed, "weak", counts[0], max(counts))
        choices = _carried(space.in_a_process(_resolved, smallest, choices, counts[0], space.request.device), choices)
    for mode in sorted(modes):  # strong first, while a generated graph has its first size
        for workers in [only] if only else counts:
            with space.attempting(f"{mode} scaling on {workers} worker(s)"):
                shards = _prepared(space, fixed, mode, workers, max(counts))
                row = space.on_workers(partial(_steps, space, shards, choices), workers)
                choices = _carried(row.pop("settings"), choices)
                rows.append({"mode": mode, **row})
    return {"settings": choices, "rows": with_speedups(rows)}


def with_speedups(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Speed-up and efficiency are relative to the fewest workers."""
    rows = sorted(rows, key=lambda row: (row["mode"], row["workers"]))
    for row in rows:
        first = next(other for other in rows if other["mode"] == row["mode"])
        ratio, growth = first["step_s"]["median"] / row["step_s"]["median"], row["workers"] / first["workers"]
        row["speedup"] = ratio if row["mode"] == "strong" else ratio * growth
        row["efficiency"] = row["speedup"] / growth
    return rows


def _resolved(shards: Path, choices: dict[str, Any], workers: int, device: str) -> dict[str, Any]:
    return planned_training(shards, choices, Team(Group(torch.device(device)), workers, 1)).settings.to_dict()


def _carried(resolved: dict[str, Any], choices: dict[str, Any]) -> dict[str, Any]:
    """Another number of workers may fit other batches."""
    return resolved | {"workers": 0, "batch_size": choices.get("batch_size", 0)}


def _shared(group: Group, threads: int) -> bool:
    """Whether workers had to share cores or GPUs, so that the time says nothing about scaling."""
    places = group.everyones((socket.gethostname(), usable_cores()))
    for host, workers in Counter(host for host, _ in places).items():
        if workers * threads > len({core for other, cores in places if other == host for core in cores}):
            return True
    return group.device.type == "cuda" and group.size > 1 and not group.has_own_gpus


def _prepared(space: Workspace, fixed: str | None, mode: str, workers: int, most_workers: int) -> Path:
    folder, grows = space.folder / "prepared", mode == "weak" and space.request.is_generated
    remove(folder)
    parts = most_workers if mode == "weak" and not grows else workers
    space.in_a_process(_write_parts, space.data(growth=workers) if grows else fixed, workers, parts, folder)
    return folder


def _write_parts(data: str, workers: int, parts: int, folder: Path) -> None:
    graph = read_graph(data)
    if workers < parts:
        graph = subgraph(graph, np.flatnonzero(partition(graph, parts) < workers))
    write_shards(graph, workers, folder)


@freed_memory_kept()  # as in the training loop
def _steps(space: Workspace, shards: Path, choices: dict[str, Any], plain_group: Group) -> dict[str, Any]:
    group = MeteredGroup(**vars(plain_group))
    job = space.job(shards, choices, group)
    trainer = Trainer(job.share(group), job.targets)
    trainer.warm_up()

    def timed() -> tuple[list[float], float]:
        seconds, losses = zip(*(timed_pass(trainer) for _ in range(space.request.runs)), strict=True)
        return list(seconds), float(group.total(losses[-1])) / len(trainer.train.nodes)

    timed_pass(trainer)  # the encoder's first update, and DDP's new buckets
    seconds, loss = timed()
    if isinstance(trainer.loss, DistributedDataParallel):
        trainer.loss.register_comm_hook(None, group.reduce_gradients)
    group.meter.running = True
    metered = timed()[0]
    group.meter.running = False

    own = {name: getattr(group.meter, name) / len(metered) for name in ("exchange_s", "waiting_s", "sent_bytes")}
    own["compute_s"] = statistics.mean(metered) - own["exchange_s"] - own["waiting_s"]
    own |= {f"peak_{place}_gib": size for place, size in peak_gib(group.device).items()}
    everyone = group.total(np.outer(np.arange(group.size) == group.rank, list(own.values())))
    return {
        "workers": group.size,
        "nodes": job.shards.info["nodes"],
        "cut_share": job.shards.info["report"]["cut_share"],
        "batches": trainer.train.count,
        "streamed": job.sizes.resident_rows < max(job.shards.info["report"]["shard_nodes"]),
        "backend": group.backend,
        "shared": _shared(group, space.request.threads),
        "step_s": spread(seconds),
        "train_loss": loss,
        "each_worker": [dict(zip(own, values, strict=True)) for values in everyone.tolist()],
        "settings": job.settings.to_dict(),
    }
