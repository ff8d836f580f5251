"""Runs a submitted job's command, notes how it ended, requeues it if it should go on, and gathers results."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from submitit.slurm.slurm import SlurmJobEnvironment

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.gather import gather
from gpn_dgl.cluster.status import ATTEMPT
from gpn_dgl.cluster.submission import Ending, Submission, lock_for
from gpn_dgl.errors import GpnError, explain
from gpn_dgl.parallel.ranks import slurm_restarts
from gpn_dgl.signals import RESUMABLE_COMMANDS, Stopped, deferred_stop, exit_code, requested

_AFTER_TERM_S = 10.0  # Slurm kills this process too, by default after 30


def verdict(code: int, job: slurm.Queued, restarts: int) -> str:
    """Why a command did not succeed, in the attempt that followed so many `restarts`."""
    if job.restarts > restarts:
        return "requeued by Slurm"
    if job.reason == "TimeLimit" or (job.state == "RUNNING" and code == exit_code(signal.SIGUSR2)):
        return "time limit"
    if job.state != "RUNNING":
        return "cancelled"
    return "pre-empted" if job.preempted else "failed"


def _conclude(code: int, out: Path) -> None:
    job = SlurmJobEnvironment().job_id
    with lock_for(out):  # a quick job can end before its record is written
        submission = Submission.read(out)
    if not (task := next((task for task in submission.tasks if task.job == job), None)):
        raise GpnError(f"job {job} is not part of the last submission for {out}")
    used = earlier.requeues if (earlier := submission.ending(task)) else 0
    cause = verdict(code, slurm.queue(patient=True)[job], slurm_restarts()) if code else "finished"
    # Slurm does not requeue a pre-empted job that leaves within its grace time.
    if cause == "pre-empted" or (cause == "time limit" and used < task.requeues):
        used += cause == "time limit"
        submission.end(task, Ending("requeued", used))
        print(f"Requeueing ({cause}); {used} of {task.requeues} requeues are used", flush=True)
        slurm.call("scontrol", "requeue", job, patient=True)
        return
    if cause == "time limit":
        again = "to resume" if task.arguments[0] in RESUMABLE_COMMANDS else "with more --time"
        again = f"without --overwrite {again}" if "--overwrite" in task.arguments else again
        print(f"gpn-dgl: out of time after {used} requeue(s); submit it again {again}", flush=True)
    submission.end(task, Ending({"time limit": "out of time", "requeued by Slurm": "requeued"}.get(cause, cause), used))
    gather(submission)


def _awaited(command: subprocess.Popen[bytes]) -> int:
    """Its exit code, or TERM's if it does not heed that in time."""
    while command.poll() is None and requested() != signal.SIGTERM:
        time.sleep(0.1)
    with suppress(subprocess.TimeoutExpired):
        code = command.wait(_AFTER_TERM_S)
        return exit_code(-code) if code < 0 else code
    return exit_code(signal.SIGTERM)


def main(out: Path, arguments: list[str]) -> int:
    print(
        f"{ATTEMPT}{slurm_restarts() + 1} on {os.environ['SLURM_JOB_NODELIST']}, at {time.strftime('%F %T')}",
        flush=True,
    )
    # The job must last until its workers have saved, whatever signal it gets.
    with suppress(Stopped), deferred_stop(), subprocess.Popen(arguments) as command:
        code = _awaited(command)
        try:
            _conclude(code, out)
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            print(f"gpn-dgl: error: {message}", file=sys.stderr)
            code = code or 1
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
