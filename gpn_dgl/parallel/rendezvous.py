"""Where workers find each other, and settle which of them reports a failure."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

import torch.distributed as dist

from gpn_dgl.cache import cache_folder
from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.ranks import Rank, slurm_job, slurm_restarts

log = logging.getLogger(__name__)

# Workers wait this long while the leader reads and shards a large graph. A dead worker is noticed by its launcher.
LONG_WAIT = timedelta(hours=24)
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

_UNUSUAL = timedelta(seconds=20)
_ARRIVAL = timedelta(minutes=10)
_REPORT = timedelta(seconds=5)
_POLL_S = 0.01
_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Rendezvous:
    rank: Rank
    store: dist.Store
    file: Path | None = None  # that holds the store, unless torchrun serves it

    @classmethod
    def at_file(cls, rank: Rank, file: Path) -> "Rendezvous":
        return cls(rank, dist.FileStore(str(file), -1), file)

    def meet(self, greeting: str, timeout: timedelta) -> list[bytes]:
        """Every worker's greeting. It waits in Python, where a signal or another worker's failure can end it."""
        keys = [f"greeting/{number}" for number in range(self.rank.size)]
        self.store.set(keys[self.rank.number], greeting)
        start, has_warned = time.monotonic(), False
        while not self.store.check(keys):
            waited = timedelta(seconds=time.monotonic() - start)
            if self.store.check(["failure"]):
                raise GpnError("another worker failed while starting")
            if self.rank.by_srun and waited > _UNUSUAL:
                missing = [number for number, key in enumerate(keys) if not self.store.check([key])]
                trouble = (
                    f"workers {missing} have not arrived at {self.file}; "
                    "every task must run the command, and GPN_DGL_CACHE must be on a file system that all hosts share"
                )
                if waited > min(timeout, _ARRIVAL):
                    raise GpnError(trouble)
                if missing and not has_warned and self.store.add("warnings", 1) == 1:
                    log.warning(f"Still waiting: {trouble}")
                has_warned = True
            time.sleep(min(1, _POLL_S + waited.total_seconds() / 20))
        return [self.store.get(key) for key in keys]

    def report_if_first(self, code: int, report: Callable[[], object]) -> int:
        """One failure causes others, so only the earliest is reported. Returns the exit code of that one."""
        own = f"{self.rank.number} {code}".encode()
        first = self.store.compare_set("failure", "", own.decode())
        with suppress(RuntimeError):
            if first == own:
                report()
                self.store.set("reported", "yes")
            self.store.wait(["reported"], _REPORT)  # a launcher kills the rest when one worker exits
        return int(first.split()[1])


@cache
def launchers_rendezvous(rank: Rank) -> Rendezvous:
    """Under srun it is a file named after the job step. It needs no port, so jobs on one host cannot clash."""
    if rank.by_srun:
        place = Rendezvous.at_file(rank, _step_file(rank))
        if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
    else:
        store, _, _ = next(dist.rendezvous("env://", rank.number, rank.size, timeout=LONG_WAIT))
        place = Rendezvous(rank, store)
    # The store outlives a command that the same tasks ran before this one, and a restart by torchrun.
    attempt = f"gpn-dgl/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    command = (place.store.add(attempt, 1) - 1) // rank.size
    return Rendezvous(rank, dist.PrefixStore(f"{attempt}/{command}", place.store), place.file)


def report_once(rank: Rank, code: int, report: Callable[[], object]) -> int:
    """`report_if_first` for a launcher's worker, which may have failed before it met the others."""
    has_met = launchers_rendezvous.cache_info().currsize > 0
    is_served = rank.by_srun or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if has_met or is_served:  # any other store waits for all workers
        with suppress(GpnError, OSError, RuntimeError):
            return launchers_rendezvous(rank).report_if_first(code, report)
    report()
    return code


def _step_file(rank: Rank) -> Path:
    """No worker can tell that it is the last to need the file, so later jobs remove it."""
    folder = cache_folder("rendezvous")
    for file in folder.glob("*.step") if rank.number == 0 else ():
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _KEPT.total_seconds():
                file.unlink()
    step, port = (os.environ.get(name) for name in ("SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT"))
    return folder / f"{slurm_job()}-{slurm_restarts()}-{step}-{port}.step"
