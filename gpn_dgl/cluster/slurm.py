"""Slurm's commands."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from gpn_dgl.errors import GpnError

_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
_COLUMNS = "JobArrayID:|,State:|,Reason:|,PreemptTime:|,Name:"


@dataclass(frozen=True)
class Queued:
    state: str
    reason: str
    preempted: bool
    name: str

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDED.split()


def require_slurm(program: str) -> None:
    if not shutil.which(program):
        raise GpnError(f"Slurm's {program} is not on this machine; use a cluster's login node, or try --dry-run")


def call(program: str, *arguments: str) -> str:
    require_slurm(program)
    # People set these to filter and format their own listings.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace", env=environment)
    if done.returncode:
        raise GpnError(f"{program} failed: {complaint(done.stderr, program)}")
    return done.stdout


def complaint(output: str, program: str) -> str:
    return "; ".join(line.removeprefix(f"{program}: ").removeprefix("error: ") for line in output.strip().splitlines())


def queue() -> dict[str, Queued]:
    """This user's jobs by id, with those that ended in the last minutes."""
    listing = call("squeue", "--me", "--all", "--array", "--states=all", "--noheader", f"--Format={_COLUMNS}")
    rows = (row for line in listing.splitlines() if len(row := line.split("|", 4)) == 5)
    return {job: Queued(state, reason, when[:1].isdigit(), name) for job, state, reason, when, name in rows}


def cancel(jobs: Iterable[str]) -> None:
    if jobs := list(jobs):
        call("scancel", "--quiet", *jobs)
