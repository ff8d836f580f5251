"""Turns a folder's records into means and spreads, and writes them as JSON, tables and pictures."""

import statistics
from collections import defaultdict
from typing import Any

from gpn_dgl.evaluation.folder import RESULTS, StudyFolder
from gpn_dgl.evaluation.study import METHODS
from gpn_dgl.evaluation.tables import tables
from gpn_dgl.files import atomic, write_text


def write_results(folder: StudyFolder) -> dict[str, Any]:
    """Of all records in the folder, whichever command made them."""
    from gpn_dgl.evaluation import plots  # matplotlib is slow to import

    with folder.locked():
        records = sorted(
            folder.records(), key=lambda record: (METHODS.index(record["method"]), record["split"], record["seed"])
        )
        results = folder.described() | {"results": _summary(records)}
        write_text(folder.path / "results.json", RESULTS.dumps(results))
        write_text(folder.table, tables(results))
        for name, figure in (
            ("shifts", plots.shift_curves(results["results"])),
            ("latent", plots.latent_space(records)),
        ):
            if figure:
                with atomic(folder.path / f"{name}.png") as partial:
                    figure.savefig(partial, format="png", dpi=110)
    return results


def _summary(records: list[dict[str, Any]]) -> dict[str, Any]:
    """By condition, method and figure."""
    values = defaultdict(list)
    for record in records:
        for condition, figures in record["conditions"].items():
            for name, value in figures.items():
                if value is not None:
                    values[condition, record["method"], name].append(value)
    summary: dict[str, Any] = {}
    for (condition, method, name), found in values.items():
        spread = statistics.stdev(found) if len(found) > 1 else None
        figure = {"mean": statistics.fmean(found), "std": spread, "runs": len(found)}
        summary.setdefault(condition, {}).setdefault(method, {})[name] = figure
    return summary
