"""One way to run a job, whether this process is alone, starts the workers, or is one of torchrun's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import Group, Result, joined_group, resolve_device
from gpn_dgl.parallel.launch import launch


@dataclass(frozen=True)
class Team:
    """`group` is the processes that are running now: this one, or all of torchrun's."""

    group: Group
    workers: int

    @property
    def launches(self) -> bool:
        """Whether this process starts the workers, rather than being one."""
        return self.workers != self.group.size

    @property
    def workers_on_this_host(self) -> int:
        return int(os.environ.get("LOCAL_WORLD_SIZE", self.workers)) if self.group.backend else self.workers

    def run(self, job: Callable[[Group], Result]) -> Result:
        """Runs `job` on every worker. Returns this worker's result, or the leader's if it started them."""
        if not self.launches:
            return job(self.group)
        return launch(job, self.workers, self.group.device.type)


@contextmanager
def assembled_team(workers: int = 0, device: str = "auto") -> Iterator[Team]:
    """`workers` 0 is as many as torchrun started, else one for each visible GPU, else one."""
    device = resolve_device(device)
    if dist.is_initialized() or {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        with joined_group(device) as group:
            if workers not in (0, group.size):
                raise GpnError(f"workers is {workers}, but the launcher started {group.size}; leave it out")
            yield Team(group, group.size)
    else:
        yield Team(Group(torch.device(device)), workers or (torch.cuda.device_count() if device == "cuda" else 1))
