"""Joins the results of the jobs that have finished so far."""

from gpn_dgl.cluster.submission import Submission, lock_for
from gpn_dgl.cluster.sweep_table import write_sweep_table


def gather(submission: Submission) -> str | None:
    """Writes them into the output folder, and returns their table. A single job has none."""
    if submission.kind == "single":
        return None
    with lock_for(submission.out):
        if submission.kind == "sweep":
            return write_sweep_table(submission)

        from gpn_dgl.bench.results import join_scaling  # needs torch

        parts = {task.varied["workers"]: submission.folder / task.name for task in submission.tasks}
        return join_scaling(parts, submission.out)
