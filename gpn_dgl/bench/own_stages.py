"""This product's stages. Each function runs in a process of its own, so that the peak memory is that stage's."""

import time
from typing import Any

import numpy as np
import torch

from gpn_dgl.allocator import freed_memory_kept
from gpn_dgl.bench.floors import Floors
from gpn_dgl.bench.measure import OURS, Measurement, clocked, peak_gib, repeated
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.data.read import read_graph
from gpn_dgl.files import remove
from gpn_dgl.kernels.push import ForwardPush
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.operators import push_for, pushed_blocks
from gpn_dgl.parallel.sharding import write_shards
from gpn_dgl.training.predict import scored_blocks
from gpn_dgl.training.trainer import Trainer

_SAMPLED_ROWS = 256
_WHOLE_ROW = 4096


def sampled_rows(nodes: int) -> np.ndarray:
    """The rows on which push's errors are compared."""
    return np.unique(np.linspace(0, nodes - 1, _SAMPLED_ROWS).astype(np.int64))


def push_errors(whole_mass: np.ndarray, kept_mass: np.ndarray) -> dict[str, float]:
    """Push never overestimates an entry, and a true row sums to 1, so a row's L1 error is the mass that it lacks."""
    return {"row_error": float(1 - whole_mass.mean()), "top_k_error": float(1 - kept_mass.mean())}


def load(space: Workspace, data: str, floors: Floors, _: Group) -> list[Measurement]:
    seconds = repeated(lambda: clocked(lambda: read_graph(data)), space.request.runs)
    return [Measurement("load", OURS, seconds, None, peak_gib(), floors.load())]


def shard(space: Workspace, data: str, floors: Floors, _: Group, shards: int) -> list[Measurement]:
    graph, folder, report = read_graph(data), space.folder / "timed-shards", {}

    def once() -> float:
        seconds = clocked(lambda: report.update(write_shards(graph, shards, folder).info["report"]))
        remove(folder)
        return seconds

    seconds = repeated(once, space.request.runs)
    details = {"shards": shards, "cut_share": report["cut_share"]}
    return [Measurement("shard", OURS, seconds, None, peak_gib(), floors.shard(), details)]


def push(space: Workspace, data: str, floors: Floors, group: Group) -> list[Measurement]:
    topology, settings = read_graph(data).topology, floors.footprint.settings
    seconds = repeated(lambda: sum(took for _, took in pushed_blocks(topology, settings, group)), space.request.runs)
    peak = peak_gib(group.device)
    sample = sampled_rows(topology.nodes)
    rows = push_for(topology, settings, group.device)(sample)
    whole = ForwardPush(topology, settings.teleport, settings.epsilon, _WHOLE_ROW, torch.device("cpu"))(sample)
    floor = floors.push(np.count_nonzero(whole.weights) / len(sample))
    errors = push_errors(1 - rows.unsettled, rows.weights.sum(1))
    return [Measurement("push", OURS, seconds, "float32", peak, floor, errors)]


def timed_pass(trainer: Trainer) -> tuple[float, float]:
    """The seconds and the loss of stepping through all training nodes, which compare whatever the batch size."""
    start = time.perf_counter()
    loss = sum(map(trainer.step, trainer.train.one_pass(np.random.default_rng(0))))
    return time.perf_counter() - start, loss


def predict(space: Workspace, data: str, floors: Floors, group: Group) -> list[Measurement]:
    share = space.job(data, floors.footprint.settings.to_dict(), group).share(group)
    seconds = repeated(lambda: sum(block.seconds for block in scored_blocks(share)), space.request.runs)
    return [Measurement("predict", OURS, seconds, "float32", peak_gib(group.device), floors.predict())]


@freed_memory_kept()  # as in the training loop
def train(space: Workspace, data: str, floors: Floors, group: Group, precision: str) -> list[Measurement]:
    """An epoch here always writes a checkpoint, which `train` does by default every ten seconds."""
    job = space.job(data, floors.footprint.settings.to_dict() | {"precision": precision}, group)
    share = job.share(group)
    trainer = Trainer(share, job.targets)
    trainer.warm_up()
    steps = repeated(lambda: timed_pass(trainer)[0], space.request.runs)
    with job.recording(share, trainer.state) as recorder:

        def epoch() -> None:
            for _ in range(trainer.train.count):
                recorder.after_step(trainer.advance())
            recorder.checkpoint()

        epochs = repeated(lambda: clocked(epoch, group.device), space.request.runs)
    batches, peak = trainer.train.count, peak_gib(group.device)
    sources = len(next(trainer.train.one_pass(np.random.default_rng(0))).sources.ids)
    details: dict[str, Any] = {"batches": batches, "sources": sources, "streamed": sources > job.sizes.resident_rows}
    floor = batches * floors.step(sources, len(trainer.train.nodes) // batches, precision)
    return [
        Measurement("step", OURS, steps, precision, peak, floor, details),
        Measurement("epoch", OURS, epochs, precision, peak, floor),
    ]
