"""Results as Markdown tables."""

import statistics
from typing import Any

from gpn_dgl.bench.measure import OURS
from gpn_dgl.markdown import markdown_table

_DETAILS = {
    "cut_share": "cuts {:.0%} of the edges",
    "row_error": "L1 error {:.3f}",
    "top_k_error": "of the top k {:.3f}",
    "batches": "in {} batches",
    "mb": "{:.2f} MB",
    "streamed": "streamed",
    "summed_from_parts": "summed from its parts",
}


def in_time(seconds: float) -> str:
    """
    >>> in_time(0.01234), in_time(1.234), in_time(1234.5)
    ('12.3 ms', '1.23 s', '1,234 s')
    """
    if seconds >= 99.95:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def stages_table(results: dict[str, Any]) -> str:
    graph, rows, lines = results["graph"], results["rows"], []
    for row in rows:
        ours = [other for other in rows if (other["stage"], other["program"]) == (row["stage"], OURS)]
        ratios = [
            f"{row['seconds']['median'] / own['seconds']['median']:.1f}x" + (f" {own['precision']}" * (len(ours) > 1))
            for own in ours
            if row["program"] != OURS
        ]
        lines.append(
            {
                "stage": row["stage"],
                "program": row["program"],
                "precision": row["precision"] or "",
                **_spread(row["seconds"]),
                "floor": in_time(row["floor_s"]) if row["floor_s"] else "",
                "peak GiB": ", ".join(
                    f"{size:.2f}{' GPU' * (place == 'gpu')}" for place, size in row["peak_gib"].items()
                ),
                "over ours": ", ".join(ratios),
                "": _remarks(row["details"]),
            }
        )
    about = f"{graph['nodes']:,} nodes, {graph['edges']:,} edges; the command trains {results['command_epochs']} epochs"
    return "\n\n".join([f"{_heading(results)}; {about}", markdown_table(lines), *_untimed(results)]) + "\n"


def scaling_table(results: dict[str, Any]) -> str:
    lines = []
    for row in results["rows"]:
        peak = "peak_gpu_gib" if results["settings"]["device"] == "cuda" else "peak_host_gib"
        lines.append(
            {
                "scaling": row["mode"],
                "workers": f"{row['workers']}{'*' * row['shared']}",
                "nodes": f"{row['nodes']:,}",
                **_spread(row["step_s"], "step"),
                "speed-up": f"{row['speedup']:.2f}x",
                "efficiency": f"{row['efficiency']:.0%}",
                **{part: in_time(mean_of(row, f"{part}_s")) for part in ("compute", "exchange", "waiting")},
                "MB sent": f"{mean_of(row, 'sent_bytes') / 1e6:.3g}",
                "peak GiB": f"{max(worker[peak] for worker in row['each_worker']):.2f}",
                "loss": f"{row['train_loss']:.4f}",
                "": _remarks({key: row[key] for key in ("batches", "streamed")}),
            }
        )
    notes = [
        "Compute, exchange, waiting and MB sent are a worker's mean for one step, from a second series in which the "
        "workers meet before each transfer. The peak is the largest worker's.",
        *_untimed(results),
    ]
    if any(row["shared"] for row in results["rows"]):
        notes.append("\\* These workers shared cores or GPUs, so their times say nothing about scaling.")
    return (
        "\n\n".join([f"{_heading(results)}; {results['settings']['precision']}", markdown_table(lines), *notes]) + "\n"
    )


def mean_of(row: dict[str, Any], name: str) -> float:
    return statistics.mean(worker[name] for worker in row["each_worker"])


def _remarks(details: dict[str, Any]) -> str:
    unusual = details | {"batches": details.get("batches", 1) > 1 and details["batches"]}
    return ", ".join(text.format(unusual[key]) for key, text in _DETAILS.items() if unusual.get(key))


def _untimed(results: dict[str, Any]) -> list[str]:
    return [f"Not timed, {what}: {reason}" for what, reason in (results["failed"] | results["skipped_peers"]).items()]


def _heading(results: dict[str, Any]) -> str:
    hardware = results["hardware"]
    device = hardware["gpus"][0] if results["settings"]["device"] == "cuda" else hardware["cpu"]
    return f"{device}, {results['request']['threads']} thread(s) for each process"


def _spread(seconds: dict[str, Any], name: str = "time") -> dict[str, str]:
    extremes = f"{in_time(seconds['min'])} to {in_time(seconds['max'])}" if seconds["runs"] > 1 else ""
    return {name: in_time(seconds["median"]), "range": extremes}
