"""The results of a sweep as one table."""

import csv
import io
import statistics
from itertools import groupby
from pathlib import Path
from typing import Any

from gpn_dgl.cluster.submission import Submission, Task
from gpn_dgl.files import write_text
from gpn_dgl.markdown import markdown_table
from gpn_dgl.settings import SEEDS, as_typed

_MEASURES = [(split, name) for split in ("valid", "test") for name in ("accuracy", "ece", "brier", "nll")]
_SHOWN = {
    "trained_epochs": ("epochs run", ".0f"),
    "valid_accuracy": ("valid accuracy", ".1%"),
    "valid_nll": ("valid NLL", ".3f"),
    "test_accuracy": ("test accuracy", ".1%"),
    "test_ece": ("test ECE", ".1%"),
    "test_brier": ("test Brier", ".3f"),
    "test_nll": ("test NLL", ".3f"),
}


def holds_a_sweep(folder: Path) -> bool:
    sheet = folder / "table.csv"
    return sheet.is_file() and b",state,trained_epochs," in sheet.read_bytes().partition(b"\n")[0]


def write_sweep_table(submission: Submission) -> str:
    """`table.csv` has a row for each run. `table.md`, which is returned, adds the mean and deviation over seeds."""
    tasks = [task for task in submission.tasks if task.varied]
    rows, varied = [_row(submission, task) for task in tasks], list(tasks[0].varied)
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(submission.out / "table.csv", sheet.getvalue())

    lines = []
    for _, members in groupby(rows, lambda row: [row[name] for name in varied if name not in SEEDS]):
        group = list(members)
        lines += [_line([row], varied) | {"state": row["state"]} for row in group]
        if len(finished := [row for row in group if row["state"] == "finished"]) > 1:
            seeds = {name: "all" for name in varied if name in SEEDS}
            lines.append(_line(finished, varied) | seeds | {"state": f"mean ± sd of {len(finished)}"})
    table = markdown_table(lines) + "\n"
    write_text(submission.out / "table.md", table)
    return table


def _row(submission: Submission, task: Task) -> dict[str, Any]:
    """A run counts only if its job vouched for it: an older one with other settings may be in its place."""
    run, ending = submission.run(task), submission.ending(task)
    state = ending.state if ending and ending.state != "requeued" else "unfinished"
    metrics = run.read_metrics() if run and state == "finished" else {}
    return {
        "run": task.name,
        **{name: as_typed(value) for name, value in task.varied.items()},
        "state": state,
        "trained_epochs": metrics.get("training", {}).get("epochs"),
        **{f"{split}_{name}": metrics.get(split, {}).get(name) for split, name in _MEASURES},
        "step_s": metrics.get("timing", {}).get("step_s"),
    }


def _line(rows: list[dict[str, Any]], varied: list[str]) -> dict[str, str]:
    line = {name: rows[0][name] for name in varied}
    for key, (title, style) in _SHOWN.items():
        values = [row[key] for row in rows if row[key] is not None]
        figures = [statistics.mean(values), statistics.stdev(values)] if len(values) > 1 else values
        line[title] = " ± ".join(format(figure, style) for figure in figures)
    return line
