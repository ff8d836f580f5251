"""Submits an order, and watches or cancels its jobs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.orders import Order
from gpn_dgl.cluster.script import Script
from gpn_dgl.cluster.submission import Ending, Submission, Task, lock_for
from gpn_dgl.errors import GpnError, suggestion
from gpn_dgl.files import remove, write_text
from gpn_dgl.markdown import markdown_table
from gpn_dgl.signals import deferred_stop
from gpn_dgl.training.run_folder import RunFolder

_LONGEST_POLL_S = 30.0


def dry_run(order: Order) -> str:
    earlier = ["", *(f"JOB_OF_{batch.tasks[0].name}" for batch in order.batches)]
    return "\n".join(
        Script(order.submission, batch, job).text() for batch, job in zip(order.batches, earlier, strict=False)
    )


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
                remove(submission.ending_file(job))  # a cluster that was set up anew counts from 1 again
            earlier_job = jobs[0].partition("_")[0]
            scripts[earlier_job] = script.text()
        for job, text in scripts.items():
            write_text(submission.folder / f"{job}.sh", text)
        submission.write()
        unless_recorded.pop_all()


def cancel(submission: Submission) -> int:
    """The number of jobs that were live. Running ones save a checkpoint, and are not requeued."""
    live = _live(submission)
    slurm.cancel(task.job for task in reversed(live))  # the last first, or it would start when the one before ends
    for task in live:
        if not submission.has_finished(task):
            submission.end(task.job, Ending("cancelled"))
    return len(live)


def wait(submission: Submission) -> None:
    start = time.monotonic()
    while _live(submission):
        time.sleep(min(_LONGEST_POLL_S, 0.5 + (time.monotonic() - start) / 20))


def status(submission: Submission) -> str:
    queue = _queued(submission)
    return markdown_table([_status_line(submission, task, queue.get(task.job)) for task in submission.tasks])


def logs(submission: Submission, wanted: str | None, last_lines: int) -> Iterator[str]:
    """Of the task with the `wanted` name or job id, or of all. 0 `last_lines` is the whole log."""
    tasks = [task for task in submission.tasks if wanted in (None, task.name, task.job)]
    if not tasks:
        hint = suggestion(str(wanted), (task.name for task in submission.tasks))
        raise GpnError(f"{submission.out} has no task {wanted}{hint or '; `gpn-dgl submit status` lists them'}")
    for task in tasks:
        yield f"==> {task.name}: {submission.log(task.job)} <=="
        yield from _log_lines(submission, task)[-last_lines:] or ["(nothing yet)"]


def _queued(submission: Submission) -> dict[str, slurm.Queued]:
    """The name must match too: Slurm uses ids again."""
    return {job: queued for job, queued in slurm.queue().items() if queued.name.strip() == submission.job_name}


def _live(submission: Submission) -> list[Task]:
    queue = _queued(submission)
    return [task for task in submission.tasks if task.job in queue and queue[task.job].is_live]


def _log_lines(submission: Submission, task: Task) -> list[str]:
    file = submission.log(task.job)
    text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
    return [line for line in text.splitlines() if line.strip()]


def _status_line(submission: Submission, task: Task, queued: slurm.Queued | None) -> dict[str, str]:
    ending, detail = submission.ending(task.job), ""
    if ending and ending.state != "requeued" and not (queued and queued.is_live):
        state = str(ending.state)
    else:
        state = queued.state.lower().replace("_", " ") if queued else "ended"
    if state == "running":
        detail = _progress(submission, task)
    elif state not in ("finished", "cancelled", "pending", "completing"):
        lines = _log_lines(submission, task)
        detail = ([line for line in lines if line.startswith("gpn-dgl: ")] or lines or [""])[-1].removeprefix(
            "gpn-dgl: "
        )
    if not detail and queued and queued.reason != "None" and state in ("pending", "cancelled"):
        detail = queued.reason
    requeues = str(ending.requeues) if ending and ending.requeues else ""
    return {"task": task.name, "job": task.job, "state": state, "requeues": requeues, "": detail}


def _progress(submission: Submission, task: Task) -> str:
    log = RunFolder(submission.out / task.name if task.varied else submission.out).log
    return f"{log.read_bytes().count(b'}')} epochs" if task.arguments[0] == "train" and log.exists() else ""
