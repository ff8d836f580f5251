"""Results as pictures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpn_dgl.bench.measure import OURS
from gpn_dgl.bench.tables import in_time, mean_of

_OUR_COLOUR, _PEER_COLOUR = "#2166ac", "#b0b0b0"
_PART_COLOURS = {"compute": _OUR_COLOUR, "exchange": "#ef8a62", "waiting": _PEER_COLOUR}


def stages_plot(results: dict[str, Any]) -> Figure:
    rows = [row for row in results["rows"] if row["floor_s"] or row["program"] != OURS]
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    stage_numbers = np.cumsum(
        [row["stage"] != before["stage"] for row, before in zip(rows, rows[:1] + rows, strict=False)]
    )
    places = np.arange(len(rows)) + 0.6 * stage_numbers
    median, low, high = (np.array([row["seconds"][key] for row in rows]) for key in ("median", "min", "max"))
    colours = [_OUR_COLOUR if row["program"] == OURS else _PEER_COLOUR for row in rows]
    axes.bar_label(
        axes.barh(places, median, xerr=[median - low, high - median], color=colours), [*map(in_time, median)], padding=3
    )
    axes.plot([row["floor_s"] or np.nan for row in rows], places, "D", color="#ef8a62", label="floor")
    names = [f"{row['stage']}: {', '.join(filter(None, [row['program'], row['precision']]))}" for row in rows]
    axes.set_yticks(places, names)
    axes.set(xscale="log", xlabel="seconds", title=f"{results['graph']['nodes']:,} nodes")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.legend()
    return figure


def scaling_plot(results: dict[str, Any]) -> Figure:
    modes = list(dict.fromkeys(row["mode"] for row in results["rows"]))
    figure = Figure(figsize=(9, 3.4 * len(modes)), layout="constrained")
    for mode, (speed, parts) in zip(modes, figure.subplots(len(modes), 2, squeeze=False), strict=True):
        rows = [row for row in results["rows"] if row["mode"] == mode]
        workers = np.array([row["workers"] for row in rows])
        names = [f"{row['workers']}{' (shared)' * row['shared']}" for row in rows]
        speed.plot(workers, workers / workers[0], "--", color=_PEER_COLOUR, label="linear")
        speed.plot(workers, [row["speedup"] for row in rows], "o-", color=_OUR_COLOUR, label="measured")
        speed.set_xticks(workers, names)
        speed.set(xlabel="workers", ylabel="speed-up", title=f"{mode} scaling", ylim=0)
        speed.legend()
        below = np.zeros(len(rows))
        for part, colour in _PART_COLOURS.items():
            seconds = [mean_of(row, f"{part}_s") for row in rows]
            parts.bar(names, seconds, bottom=below, color=colour, label=part)
            below += seconds
        parts.set(xlabel="workers", ylabel="seconds", title="a worker's step", ylim=(0, 1.05 * below.max()))
        parts.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
