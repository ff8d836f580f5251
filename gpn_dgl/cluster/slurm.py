"""Slurm's commands."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass

from gpn_dgl.errors import GpnError

_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
_COLUMNS = "JobArrayID:|,State:|,Reason:|,PreemptTime:|,RestartCnt:|,Name:"
_PAUSES_S = (1, 4, 15)


@dataclass(frozen=True)
class Queued:
    state: str
    reason: str
    preempted: bool
    restarts: int
    name: str

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDED.split()


def require_slurm(program: str) -> None:
    if not shutil.which(program):
        raise GpnError(f"Slurm's {program} is not on this machine; use a cluster's login node, or try --dry-run")


def call(program: str, *arguments: str, patient: bool = False) -> str:
    """A `patient` call is tried again, because a busy controller often fails to answer."""
    require_slurm(program)
    # People set these to filter and format their own listings.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    for pause in [0, *(_PAUSES_S if patient else ())]:
        time.sleep(pause)
        done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace", env=environment)
        if not done.returncode:
            return done.stdout
    raise GpnError(f"{program} failed: {complaint(done.stderr, program)}")


def complaint(output: str, program: str) -> str:
    return "; ".join(line.removeprefix(f"{program}: ").removeprefix("error: ") for line in output.strip().splitlines())


def queue(patient: bool = False) -> dict[str, Queued]:
    """This user's jobs by id, with those that ended in the last minutes."""
    everything = "--me", "--all", "--array", "--states=all", "--noheader"
    lines = call("squeue", *everything, f"--Format={_COLUMNS}", patient=patient).splitlines()
    return {
        job: Queued(state, reason, preempted_at[:1].isdigit(), int(restarts), name)
        for job, state, reason, preempted_at, restarts, name in (
            line.split("|", 5) for line in lines if line.count("|") >= 5
        )
    }


def cancel(jobs: Iterable[str]) -> None:
    if jobs := list(jobs):
        call("scancel", "--quiet", *jobs)
