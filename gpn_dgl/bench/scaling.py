"""`bench scaling`: the training step on ever more workers.

Strong scaling keeps the graph. Weak scaling gives each worker as many nodes: a generated graph grows with the
workers, and a user's graph is divided for the most workers, of which fewer get only their own parts.
"""

import logging
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from gpn_dgl.bench.graphs import subgraph
from gpn_dgl.bench.machine import cores
from gpn_dgl.bench.measure import peak_gib, spread
from gpn_dgl.bench.meter import MeteredGroup
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.files import remove
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.partition import partition
from gpn_dgl.parallel.shards import read_graph, write_shards
from gpn_dgl.training.trainer import Trainer

log = logging.getLogger(__name__)


def measure_scaling(space: Workspace, modes: Sequence[str], counts: Sequence[int]) -> dict[str, Any]:
    """Speed-up and efficiency are relative to the fewest workers, whose resolved settings all others get too."""
    choices, rows = space.request.choices, []
    for mode in modes:
        first = None
        for workers, shards in _prepared(space, mode, counts):
            log.info(f"Timing {mode} scaling on {workers} worker(s)")
            row = {
                "mode": mode,
                "workers": workers,
                **space.on_workers(partial(_steps, space, shards, choices), workers),
            }
            first, choices = first or row, row.pop("settings") | {"workers": 0}
            ratio, growth = first["step_s"]["median"] / row["step_s"]["median"], workers / first["workers"]
            speedup = ratio if mode == "strong" else ratio * growth
            rows.append(row | {"speedup": speedup, "efficiency": speedup / growth, "shared": _shared(space, workers)})
    return {"settings": choices, "rows": rows}


def _shared(space: Workspace, workers: int) -> bool:
    """Whether workers had to share cores or GPUs, so that the time says nothing about scaling."""
    too_few_gpus = space.request.device == "cuda" and workers > torch.cuda.device_count()
    return too_few_gpus or workers * space.request.threads > cores()


def _prepared(space: Workspace, mode: str, counts: Sequence[int]) -> Iterator[tuple[int, Path]]:
    folder, grows = space.folder / "prepared", mode == "weak" and space.request.is_generated
    fixed = None if grows else space.data()
    for workers in counts:
        parts = max(counts) if mode == "weak" and not grows else workers
        space.in_a_process(_write_parts, fixed or space.data(growth=workers), workers, parts, folder)
        yield workers, folder
        remove(folder)


def _write_parts(data: str, workers: int, parts: int, folder: Path) -> None:
    graph = read_graph(data)
    if workers < parts:
        graph = subgraph(graph, np.flatnonzero(partition(graph, parts) < workers))
    write_shards(graph, workers, folder)


def _steps(space: Workspace, shards: Path, choices: dict[str, Any], plain_group: Group) -> dict[str, Any]:
    group = MeteredGroup(**vars(plain_group))
    job = space.job(shards, choices, group)
    trainer = Trainer(job.share(group), job.targets)
    trainer.warm_up()

    def timed() -> tuple[list[float], float]:
        """Each step's seconds, and the last epoch's loss."""
        trainer.step_seconds.clear()
        losses = [sum(map(trainer.step, trainer.train.one_pass())) for _ in range(space.request.runs)]
        return trainer.step_seconds[:], float(group.total(losses[-1])) / len(trainer.train.nodes)

    trainer.step(next(trainer.train.one_pass()))  # the encoder's first update, and DDP's new buckets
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
        "nodes": job.shards.info["nodes"],
        "cut_share": job.shards.info["report"]["cut_share"],
        "backend": group.backend,
        "step_s": spread(seconds),
        "train_loss": loss,
        "each_worker": [dict(zip(own, values, strict=True)) for values in everyone.tolist()],
        "settings": job.settings.to_dict(),
    }
