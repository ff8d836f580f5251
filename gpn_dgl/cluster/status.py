"""What a submission's jobs are doing, from Slurm's queue, their endings and their logs."""

import logging
import re
from collections.abc import Iterator

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.submission import Submission, Task
from gpn_dgl.errors import GpnError, suggestion
from gpn_dgl.markdown import markdown_table

log = logging.getLogger(__name__)

ATTEMPT = "Attempt "  # starts the log of each
# From causes to consequences.
_FAILURES = [
    r"gpn-dgl: (error: (?!lost contact).*|out of time.*)",
    r"srun: error: (.*: (?:Killed|Out Of Memory|Aborted|Segmentation fault|Bus error|Illegal instruction).*)",
    r"gpn-dgl: (.*)",
]


def queued(submission: Submission, patient: bool = False) -> dict[str, slurm.Queued]:
    """The name must match too: Slurm uses ids again."""
    return {job: found for job, found in slurm.queue(patient).items() if found.name.strip() == submission.job_name}


def status(submission: Submission) -> str:
    try:
        queue = queued(submission)
    except GpnError as error:
        log.warning(f"Only the jobs that have ended are known: {error}")
        queue = {}
    return markdown_table([_status_line(submission, task, queue.get(task.job)) for task in submission.tasks])


def logs(submission: Submission, wanted: str | None, last_lines: int) -> Iterator[str]:
    """Of the task with the `wanted` name or job id, or of all. 0 `last_lines` is the whole log."""
    tasks = [task for task in submission.tasks if wanted in (None, task.name, task.job)]
    if not tasks:
        hint = suggestion(str(wanted), (task.name for task in submission.tasks))
        raise GpnError(f"{submission.out} has no task {wanted}{hint or '; `gpn-dgl submit status` lists them'}")
    for task in tasks:
        yield f"==> {task.name}: {submission.log(task)} <=="
        yield from _log_text(submission, task).splitlines()[-last_lines:] or ["(nothing yet)"]


def _log_text(submission: Submission, task: Task) -> str:
    file = submission.log(task)
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


def _status_line(submission: Submission, task: Task, job: slurm.Queued | None) -> dict[str, str]:
    ending, detail = submission.ending(task), ""
    if ending and ending.state != "requeued" and not (job and job.is_live):
        state = ending.state
    else:
        state = job.state.lower().replace("_", " ") if job else "unknown"
    if state == "running" and (run := submission.run(task)):
        detail = f"{run.epochs_logged} epochs"
    elif job and (state == "pending" or job.reason.startswith("Dependency")):
        detail = job.reason.replace("None", "")
    elif state not in ("finished", "running", "completing", "cancelled", "replaced", "removed"):
        detail = _first_cause(_log_text(submission, task).rpartition(f"\n{ATTEMPT}")[2])
    requeues = str(ending.requeues) if ending and ending.requeues else ""
    return {"task": task.name, "job": task.job, "state": state, "requeues": requeues, "": detail}


def _first_cause(attempt: str) -> str:
    found = (re.search(pattern, attempt) for pattern in _FAILURES)
    return next((match[1] for match in found if match), attempt.strip().rpartition("\n")[2])
