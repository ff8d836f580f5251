"""The last command of a submitted job: notes how it ended, requeues it if it should go on, and gathers results."""

import signal
import sys
from pathlib import Path

from submitit.slurm.slurm import SlurmJobEnvironment

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.gather import gather
from gpn_dgl.cluster.submission import Ending, Submission, lock_for
from gpn_dgl.errors import explain
from gpn_dgl.signals import exit_code


def ending_of(code: int, job: slurm.Queued, used: int, allowed: int) -> Ending:
    """Of a command that did not succeed. `used` of the `allowed` requeues are gone; pre-emption costs none."""
    is_running = job.state == "RUNNING"
    if job.reason == "TimeLimit" or (is_running and code == exit_code(signal.SIGUSR2)):
        return Ending("requeued", used + 1) if used < allowed else Ending("out of time", used)
    if not is_running:
        return Ending("cancelled", used)  # or Slurm is requeueing it, and the next attempt will say otherwise
    # Slurm does not requeue a pre-empted job that leaves within its grace time.
    return Ending("requeued" if job.preempted else "failed", used)


def _conclude(code: int, out: Path) -> None:
    job = SlurmJobEnvironment().job_id
    with lock_for(out):  # a quick job can end before its record is written
        submission = Submission.read(out)
    allowed = next((task.requeues for task in submission.tasks if task.job == job), 0)
    used = earlier.requeues if (earlier := submission.ending(job)) else 0
    ending = ending_of(code, slurm.queue()[job], used, allowed) if code else Ending("finished", used)
    submission.end(job, ending)
    if ending.state == "requeued":
        print(f"Requeueing; {allowed - ending.requeues} more time(s) are allowed at the time limit", flush=True)
        slurm.call("scontrol", "requeue", job)
        return
    if ending.state == "out of time":
        print(f"gpn-dgl: out of time after {used} requeue(s); submit it again, perhaps with more --time")
    gather(submission)


def main(code: int, out: Path) -> int:
    try:
        _conclude(code, out)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"gpn-dgl: error: {message}", file=sys.stderr)
        return code or 1
    return code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), Path(sys.argv[2])))
