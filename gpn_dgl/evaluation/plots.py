"""The shift curves, and the latent space."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpn_dgl.evaluation.study import METHODS

_SHIFTS = {
    "bernoulli": "nodes with Bernoulli noise",
    "normal": "nodes with normal noise",
    "random": "edges rewired at random",
    "dice": "edges moved between classes",
}
_SAME_CURVES_AS_GCN = ("gcn-energy", "gnnsafe")


def shift_curves(results: dict[str, Any]) -> Figure | None:
    """Means, with a band of one standard deviation."""
    if not (kinds := [kind for kind in _SHIFTS if f"{kind} 0" in results]):
        return None
    figure = Figure(figsize=(2 + 3.2 * len(kinds), 6), layout="constrained")
    grid, lines = figure.subplots(2, len(kinds), sharey="row", sharex="col", squeeze=False), {}
    for kind, column in zip(kinds, grid.T, strict=True):
        shares = sorted((name.split()[1] for name in results if name.startswith(f"{kind} 0")), key=float)
        methods = results[f"{kind} 0"]
        for method in (name for name in methods if name not in _SAME_CURVES_AS_GCN or "gcn" not in methods):
            for axes, name in zip(column, ("accuracy", "confidence"), strict=True):
                figures = [results[f"{kind} {share}"][method][name] for share in shares]
                mean, spread = (100 * np.array([each[key] or 0 for each in figures]) for key in ("mean", "std"))
                percent, style = [100 * float(share) for share in shares], _style(method)
                (lines[method],) = axes.plot(percent, mean, **style)
                axes.fill_between(percent, mean - spread, mean + spread, color=style["color"], alpha=0.1, linewidth=0)
        column[1].set_xlabel(f"% of {_SHIFTS[kind]}")
    grid[0, 0].set_ylabel("accuracy, %")
    grid[1, 0].set_ylabel("mean confidence, %")
    figure.legend(lines.values(), lines, loc="outside right center")
    return figure


def _style(method: str) -> dict[str, Any]:
    if method == "gpn":
        return {"color": "black", "linewidth": 2.5, "zorder": 3}
    number = METHODS.index(method) - 1
    return {"color": colormaps["tab10"](number % 10), "linestyle": "--" if number >= 10 else "-", "linewidth": 1.2}


def latent_space(records: list[dict[str, Any]]) -> Figure | None:
    """Of each method's first run, with left-out classes if there is such a one."""
    shown: dict[str, dict[str, Any]] = {}
    for record in sorted(records, key=lambda record: record["experiment"] != "left-out"):
        if record.get("latent"):
            shown.setdefault(record["method"], record["latent"])
    if not shown:
        return None
    figure = Figure(figsize=(11, 4.4 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 2, sharex="row", sharey="row", squeeze=False)
    for (method, points), (by_class, by_evidence) in zip(shown.items(), grid, strict=True):
        x, y, evidence = (np.array(points[name]) for name in ("x", "y", "log10_evidence"))
        _by_class(by_class, x, y, np.array(points["label"]))
        by_class.set(title=f"{method}: test nodes by class", xlim=bulk(x), ylim=bulk(y))
        low, high = np.quantile(evidence, [0.05, 0.99])
        dots = by_evidence.scatter(x, y, s=7, c=evidence, vmin=low, vmax=high)
        by_evidence.set_title(f"{method}: own evidence")
        figure.colorbar(dots, ax=by_evidence, label="log10 of the pseudo-counts", extend="both")
    return figure


def _by_class(axes: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray) -> None:
    unseen = np.array([label is None for label in labels])
    positions = np.unique(labels[~unseen].astype(int), return_inverse=True)[1]
    axes.scatter(
        x[~unseen], y[~unseen], s=7, c=colormaps["tab10" if positions.max(initial=0) < 10 else "tab20"](positions % 20)
    )
    if unseen.any():
        axes.scatter(x[unseen], y[unseen], s=9, c="black", marker="x", linewidths=0.5, label="left-out classes")
        axes.legend()


def bulk(values: np.ndarray) -> tuple[float, float]:
    """Limits that a few far points do not stretch."""
    low, high = np.quantile(values, [0.005, 0.995])
    margin = 0.15 * (high - low) or 1
    return low - margin, high + margin
