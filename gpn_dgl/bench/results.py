"""Runs a benchmark, and writes its JSON, table and plot."""

from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpn_dgl.bench import machine, tables
from gpn_dgl.bench.workspace import Request, Workspace, opened_workspace
from gpn_dgl.errors import GpnError
from gpn_dgl.files import Format, atomic, require_vacant

RESULTS = Format("gpn-dgl-bench", 1)


def run_benchmark(kind: str, measure: Callable[[Workspace], dict[str, Any]], request: Request, out: Path) -> str:
    """`kind` is stages or scaling, and `out` a new folder. Returns the table."""
    if not find_spec("matplotlib"):
        raise GpnError("the benchmarks need matplotlib; `pip install 'gpn-dgl[bench]'` adds it")
    require_vacant(out)
    with atomic(out) as folder:
        folder.mkdir()  # now, so that a place that cannot be written is found before the work
        with opened_workspace(request) as space:
            results = {"benchmark": kind, "request": asdict(request), **measure(space), **machine.description()}
        results |= {"failed": space.failed, "skipped_peers": space.skipped_peers}
        failure = "; ".join(f"{what} failed: {reason}" for what, reason in space.failed.items())
        if not results["rows"]:
            raise GpnError(next(iter(space.failed.values())))

        from gpn_dgl.bench import plots

        table = getattr(tables, f"{kind}_table")(results)
        (folder / "results.json").write_text(RESULTS.dumps(results), encoding="utf-8")
        (folder / "table.md").write_text(table, encoding="utf-8")
        getattr(plots, f"{kind}_plot")(results).savefig(folder / "plot.png", dpi=120)
    if failure:
        raise GpnError(f"{failure}. The other results are in {out}")
    return table
