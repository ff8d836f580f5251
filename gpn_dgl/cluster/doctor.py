"""`doctor`: what a job would run on, and whether that works."""

import shutil
import socket
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from gpn_dgl.bench import machine
from gpn_dgl.bench.measure import clocked
from gpn_dgl.bench.tables import in_time
from gpn_dgl.cache import cache_folder
from gpn_dgl.cluster import slurm
from gpn_dgl.data.demo import demo_graph
from gpn_dgl.errors import GpnError, explain
from gpn_dgl.kernels.affine import dense_library, has_bfloat16
from gpn_dgl.kernels.backend import uses_triton
from gpn_dgl.kernels.push import ForwardPush
from gpn_dgl.markdown import markdown_table
from gpn_dgl.memory import free_host_memory, in_words
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.partition import metis_partition
from gpn_dgl.parallel.ranks import launched_rank
from gpn_dgl.parallel.team import assembled_team
from gpn_dgl.settings import Settings
from gpn_dgl.training.saved import seeded_network

_PATIENCE = timedelta(minutes=5)  # for a worker that has to compile the kernels
_SENT_VALUES = 1 << 20


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    ok: bool = True


def examine(workers: int, device: str) -> tuple[str, list[Finding]]:
    """A description, and the outcome of each check. Without a launcher, it starts at least two workers."""
    workers = workers or (0 if launched_rank() else max(2, torch.cuda.device_count()))
    with assembled_team(workers, device, _PATIENCE) as team:
        own = team.group.on_leader(lambda: [_tried("METIS", _metis), _tried("Slurm", _slurm)])
        table, findings = team.run(_on_workers)
    versions = ", ".join(f"{name} {version}" for name, version in machine.description()["versions"].items() if version)
    return f"{versions}; CUDA {torch.version.cuda or 'is not in this build of torch'}\n\n{table}", own + findings


def _tried(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check())
    except Exception as error:  # a broken installation can raise anything
        return Finding(subject, explain(error) or f"{type(error).__name__}: {error}".splitlines()[0], ok=False)


def _on_workers(group: Group) -> tuple[str, list[Finding]]:
    findings = [_versions(group), _exchange(group), _cache(group)]
    kernels = group.everyones(_tried("kernels", partial(_kernels, group.device)))
    failed = [Finding(f"kernels of worker {rank}", own.text, False) for rank, own in enumerate(kernels) if not own.ok]
    return markdown_table(group.everyones(_worker(group))), findings + (failed or kernels[:1])


def _worker(group: Group) -> dict[str, str]:
    device, on_gpu = group.device, group.device.type == "cuda"
    kind = torch.cuda.get_device_name(device) if on_gpu else torch.backends.cpu.get_cpu_capability()
    return {
        "worker": str(group.rank),
        "host": socket.gethostname(),
        "device": f"{device}, {kind}",
        "threads": str(torch.get_num_threads()),
        "free memory": in_words(torch.cuda.mem_get_info(device)[0] if on_gpu else free_host_memory()),
        "flows, push, dropout": "Triton" if uses_triton(device) else "numba",
        "dense layers": dense_library(device) + ", bfloat16 too" * has_bfloat16(device),
    }


def _metis() -> str:
    sizes = np.bincount(metis_partition(demo_graph(), 2))
    if len(sizes) != 2 or sizes.min() < 0.8 * sizes.max():
        raise GpnError(
            f"it cut a graph into parts of {sizes.tolist()} nodes; install DGL with pip, not from conda-forge"
        )
    return "DGL divides a graph evenly"


def _slurm() -> str:
    if not shutil.which("sbatch"):
        return "not installed here; only `submit` needs it"
    partitions = slurm.call("sinfo", "--noheader", "--format=%P").split()
    return f"{slurm.call('sinfo', '--version').strip()}, with the partitions {', '.join(partitions)}"


def _versions(group: Group) -> Finding:
    first, *others = group.everyones(machine.description()["versions"])
    if differing := sorted({name for versions in others for name in first if versions[name] != first[name]}):
        return Finding("versions", f"the workers differ in {', '.join(differing)}", ok=False)
    return Finding("versions", "the same on every worker")


def _exchange(group: Group) -> Finding:
    if not group.backend:
        return Finding("exchange", "one worker sends nothing")
    share = [_SENT_VALUES // group.size] * group.size
    rows = torch.full((sum(share),), float(group.rank), device=group.device)
    expected = torch.arange(group.size, device=group.device).repeat_interleave(share[0])
    if group.total(not (group.all_to_all(rows, share, share) == expected).all()):
        return Finding("exchange", "the workers received other numbers than were sent", ok=False)
    meeting, sending = (
        statistics.median(clocked(work, group.device) for _ in range(9))
        for work in (partial(group.total, 0), partial(group.all_to_all, rows, share, share))
    )
    transport = "NCCL" if group.device.type == "cuda" and group.has_own_gpus else "gloo"
    times = f"a sum takes {in_time(meeting)}, and {in_words(rows.nbytes)} from each {in_time(sending)}"
    return Finding("exchange", f"all {group.size} workers reach each other by {transport}; {times}")


def _cache(group: Group) -> Finding:
    """Workers share shards and PPR rows through it, and locks keep two jobs out of one folder."""
    root = cache_folder("rendezvous").parent
    with ExitStack() as stack:

        def locked_file() -> Path:
            file = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=root))) / "lock"
            stack.enter_context(FileLock(file))
            return file

        problems = set(group.everyones(_sharing_problem(group.on_leader(locked_file)))) - {None}
    if problems:
        return Finding("cache", f"{root} {problems.pop()}; set GPN_DGL_CACHE to a place that is", ok=False)
    return Finding("cache", f"{root} is shared and lockable, with {in_words(shutil.disk_usage(root).free)} free")


def _sharing_problem(locked: Path) -> str | None:
    if not locked.exists():
        return "is not shared by all workers"
    try:
        with FileLock(locked).acquire(blocking=False):
            return "is not lockable across hosts"
    except Timeout:
        return None


def _kernels(device: torch.device) -> str:
    graph, settings = demo_graph(), Settings()
    rows = ForwardPush(graph.topology, settings.teleport, settings.epsilon, graph.topology.nodes, device)(np.arange(8))
    if not np.allclose(rows.weights.sum(1) + rows.unsettled, 1, atol=1e-3):
        raise GpnError("push loses mass")
    gradients = []
    for place in dict.fromkeys([device, torch.device("cpu")]):
        network = seeded_network(graph.features.shape[1], np.ones(2), settings).to(place).eval()
        network(network.inputs(graph.features[:64] / 8)).loss(
            torch.zeros(64, dtype=torch.int64, device=place), 0
        ).backward()
        gradients.append(torch.cat([parameter.grad.flatten().cpu() for parameter in network.parameters()]))  # type: ignore[union-attr]
    if not (gradients[0] - gradients[-1]).norm() < 1e-2 * gradients[-1].norm():
        raise GpnError("the model's gradient is not finite, or differs from the CPU's")
    return f"push and a training pass ran on every worker{', and agree with the CPU' * (len(gradients) > 1)}"
