"""Joins torch's process group, and leaves it at exit."""

import atexit
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.ranks import Rank
from gpn_dgl.parallel.rendezvous import LONG_WAIT, Rendezvous, launchers_rendezvous

_SETTLING_S = 0.2


@contextmanager
def joined_group(
    rank: Rank, device_type: str, rendezvous: Rendezvous | None = None, timeout: timedelta = LONG_WAIT
) -> Iterator[Group]:
    """Joins the other workers, unless this process already has. The group then lasts until the process ends."""
    device = torch.device("cpu")
    if device_type == "cuda":
        device = torch.device("cuda", _gpu_of(rank))
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        _start_process_group(rendezvous or launchers_rendezvous(rank), timeout)
    try:
        yield Group(device, dist.get_rank(), dist.get_world_size(), dist.get_backend())
    except BaseException:
        atexit.unregister(_leave)  # leaving in good order would wait for workers that are waiting for this one
        raise


def _start_process_group(rendezvous: Rendezvous, timeout: timedelta) -> None:
    """With NCCL if each worker has a GPU of its own. Slurm may show each worker its own alone, as number 0."""
    rank, has_gpu = rendezvous.rank, torch.cuda.is_available() and dist.is_nccl_available()
    own = str(torch.cuda.get_device_properties(_gpu_of(rank)).uuid) if has_gpu else "none"
    gpus = rendezvous.meet(own, timeout)
    backend = "cpu:gloo,cuda:nccl" if len(set(gpus) - {b"none"}) == rank.size else "gloo"
    try:
        dist.init_process_group(
            backend, rank=rank.number, world_size=rank.size, store=rendezvous.store, timeout=timeout
        )
    except RuntimeError as error:
        raise GpnError(
            f"the workers cannot reach each other ({str(error).splitlines()[0]}); "
            "set GLOO_SOCKET_IFNAME to the network interface that joins their hosts"
        ) from error
    atexit.register(_linger)
    atexit.register(_leave)


def _gpu_of(rank: Rank) -> int:
    return rank.local % torch.cuda.device_count()


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _linger() -> None:
    """At exit. A launcher's TERM must not change the exit code now, and gloo's threads, which outlive their group,
    abort the process if they free their last tensor while Python shuts down.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(_SETTLING_S)
