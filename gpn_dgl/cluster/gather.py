"""Joins the results of the jobs that have finished so far."""

from gpn_dgl.cluster.submission import Submission, lock_for
from gpn_dgl.cluster.sweep_table import write_sweep_table
from gpn_dgl.evaluation.folder import StudyFolder


def gather(submission: Submission) -> str | None:
    """Writes them into the output folder, and returns their table. A single job has none."""
    if submission.kind == "single":
        return None
    if submission.kind == "evaluation":
        if not any(submission.has_finished(task) for task in submission.tasks):
            return None
        return StudyFolder(submission.out).table.read_text(encoding="utf-8")  # each job has written it as it ended
    with lock_for(submission.out):
        if submission.kind == "sweep":
            return write_sweep_table(submission)

        from gpn_dgl.bench.results import join_scaling  # needs torch

        parts = {task.varied["workers"]: submission.folder / task.name for task in submission.tasks}
        return join_scaling(parts, submission.out)
