"""One way to run a job, whether this process is alone, starts the workers, or is one of torchrun's or srun's."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist

from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import Group, Result, resolve_device
from gpn_dgl.parallel.joining import joined_group
from gpn_dgl.parallel.launch import launch
from gpn_dgl.parallel.ranks import Rank, launched_rank, slurm_cores
from gpn_dgl.parallel.rendezvous import LONG_WAIT
from gpn_dgl.signals import stoppable


@dataclass(frozen=True)
class Team:
    """`group` is the processes that are running now: this one, or all of a launcher's."""

    group: Group
    workers: int
    workers_on_this_host: int

    @classmethod
    def of(cls, group: Group) -> "Team":
        """The team that is running already. All its workers must call this."""
        return cls(group, group.size, group.everyones(socket.gethostname()).count(socket.gethostname()))

    @property
    def launches(self) -> bool:
        """Whether this process starts the workers, rather than being one."""
        return self.workers != self.group.size

    def run(self, job: Callable[[Group], Result]) -> Result:
        """Runs `job` on every worker. Returns this worker's result, or the leader's if it started them."""
        if not self.launches:
            return job(self.group)
        return launch(job, self.workers, self.group.device.type)


@contextmanager
def assembled_team(workers: int = 0, device: str = "auto", timeout: timedelta = LONG_WAIT) -> Iterator[Team]:
    """`workers` 0 is as many as the launcher started, else one for each visible GPU, else one."""
    device, rank = resolve_device(device), launched_rank()
    if not rank and dist.is_initialized():  # the caller's own group
        rank = Rank(dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_RANK", 0)))
    with stoppable():
        if not rank:
            workers = workers or (torch.cuda.device_count() if device == "cuda" else 1)
            yield Team(Group(torch.device(device)), workers, workers)
            return
        with joined_group(rank, device, timeout=timeout) as group:
            if workers not in (0, group.size):
                raise GpnError(f"workers is {workers}, but the launcher started {group.size}; leave it out")
            team = Team.of(group)
            if rank.by_srun and "OMP_NUM_THREADS" not in os.environ:
                torch.set_num_threads(min(torch.get_num_threads(), slurm_cores(team.workers_on_this_host)))
            yield team
