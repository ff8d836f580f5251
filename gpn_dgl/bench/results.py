"""Runs a benchmark, and writes its JSON, table and plot."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gpn_dgl.bench import machine, tables
from gpn_dgl.bench.scaling import with_speedups
from gpn_dgl.bench.workspace import Request, Workspace, opened_workspace
from gpn_dgl.errors import GpnError
from gpn_dgl.files import Format, atomic, require_vacant, write_text
from gpn_dgl.settings import Settings

RESULTS = Format("gpn-dgl-bench", 1)


def run_benchmark(kind: str, measure: Callable[[Workspace], dict[str, Any]], request: Request, out: Path) -> str:
    """`kind` is stages or scaling, and `out` a new folder. Returns the table."""
    require_vacant(out)
    with atomic(out) as folder:
        folder.mkdir()  # now, so that a place that cannot be written is found before the work
        with opened_workspace(request) as space:
            results = {"benchmark": kind, "request": asdict(request), **measure(space), **machine.description()}
        results |= {"failed": space.failed, "skipped_peers": space.skipped_peers}
        failure = "; ".join(f"{what} failed: {reason}" for what, reason in space.failed.items())
        if not results["rows"]:
            raise GpnError(next(iter(space.failed.values())))
        table = _write(results, folder)
    if failure:
        raise GpnError(f"{failure}. The other results are in {out}")
    return table


def join_scaling(parts: dict[int, Path], out: Path) -> str | None:
    """`parts` are the folders of jobs that each measure one number of workers. Returns the table, once there is one."""
    found = {count: RESULTS.read(folder / "results.json") for count, folder in parts.items() if folder.exists()}
    if not found:
        return None
    first, failed, rows = found[min(found)], {}, []
    for count in parts:
        if count not in found:
            failed[f"{count} worker(s)"] = "its job has not finished"
        elif differences := Settings(**first["settings"]).differences(Settings(**found[count]["settings"])):
            failed[f"{count} worker(s)"] = f"the others ran with {'; '.join(differences)}"
        else:
            failed |= found[count]["failed"]
            rows += [row | {"hardware": found[count]["hardware"]} for row in found[count]["rows"]]
    return _write(first | {"rows": with_speedups(rows), "failed": failed}, out)


def _write(results: dict[str, Any], folder: Path) -> str:
    from gpn_dgl.bench import plots

    table = getattr(tables, f"{results['benchmark']}_table")(results)
    write_text(folder / "results.json", RESULTS.dumps(results))
    write_text(folder / "table.md", table)
    with atomic(folder / "plot.png") as partial:
        getattr(plots, f"{results['benchmark']}_plot")(results).savefig(partial, format="png", dpi=120)
    return table
