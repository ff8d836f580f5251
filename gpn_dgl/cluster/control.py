"""Submits an order, waits for its jobs, or cancels them."""

import math
import time
from contextlib import ExitStack

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.orders import Order
from gpn_dgl.cluster.script import Script
from gpn_dgl.cluster.status import queued
from gpn_dgl.cluster.submission import Ending, Submission, Task, lock_for
from gpn_dgl.cluster.sweep_table import write_sweep_table
from gpn_dgl.errors import GpnError
from gpn_dgl.files import remove, write_text
from gpn_dgl.signals import deferred_stop

_LONGEST_POLL_S = 30.0
_CANCELLING_S = 60.0


def dry_run(order: Order) -> str:
    earlier = ["", *(f"JOB_OF_{batch.tasks[0].name}" for batch in order.batches)]
    scripts = (Script(order.submission, batch, job) for batch, job in zip(order.batches, earlier, strict=False))
    return "\n".join(script.text() for script in scripts)


def submit(order: Order) -> None:
    """All of its jobs, or none."""
    submission, earlier_job, scripts = order.submission, "", {}
    slurm.require_slurm("sbatch")
    submission.folder.mkdir(parents=True, exist_ok=True)
    with lock_for(submission.out), deferred_stop(), ExitStack() as unless_recorded:
        if (earlier := Submission.find(submission.out)) and (live := _live(earlier)):
            raise GpnError(
                f"{submission.out} has {len(live)} job(s) in the queue, such as {live[0].job}; "
                "wait for them, or use `gpn-dgl submit cancel`"
            )
        for path in order.outdated:
            remove(path)
        for batch in order.batches:
            script = Script(submission, batch, earlier_job)
            jobs = script.submit()
            unless_recorded.callback(slurm.cancel, jobs)
            for task, job in zip(batch.tasks, jobs, strict=True):
                task.job = job
                remove(submission.ending_file(task))  # a cluster that was set up anew counts from 1 again
            earlier_job = jobs[0].partition("_")[0]
            scripts[earlier_job] = script.text()
        for job, text in scripts.items():
            write_text(submission.folder / f"{job}.sh", text)
        if submission.kind == "sweep":
            write_sweep_table(submission)
        submission.write()
        unless_recorded.pop_all()


def cancel(submission: Submission) -> int:
    """The number of jobs that were live. It waits for running ones to save a checkpoint; they are not requeued."""
    live = _live(submission)
    slurm.cancel(task.job for task in reversed(live))  # the last first, or it would start when the one before ends
    wait(submission, _CANCELLING_S)
    for task in live:
        if (ending := submission.ending(task) or Ending("requeued")).state == "requeued":  # it was not running
            submission.end(task, Ending("cancelled", ending.requeues))
    return len(live)


def wait(submission: Submission, most_s: float = math.inf) -> None:
    start = time.monotonic()
    while _live(submission, patient=True) and (waited := time.monotonic() - start) < most_s:
        time.sleep(min(_LONGEST_POLL_S, 0.5 + waited / 20))


def _live(submission: Submission, patient: bool = False) -> list[Task]:
    queue = queued(submission, patient)
    return [task for task in submission.tasks if task.job in queue and queue[task.job].is_live]
