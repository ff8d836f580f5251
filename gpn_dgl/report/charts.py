"""The report's charts, as SVG. No text of the user's is drawn into one: the page itself names the classes."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.targets import UNSEEN
from gpn_dgl.evaluation.plots import bulk
from gpn_dgl.model.projection import on_main_axes
from gpn_dgl.report.outcome import Outcome
from gpn_dgl.training.node_record import pictured_nodes

BLUE, ORANGE, BLACK, GREY = "#0072b2", "#d55e00", "#111111", "#b8bec6"
CLASS_COLOURS = [BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, "#7a5195", "#8c8c00", "#8b4513", "#00a5a5"]
_JUDGED_DOTS = 500  # where few nodes have a label, a random sample would show hardly any
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
}


class Chart(NamedTuple):
    title: str
    caption: str
    svg: str
    legend: list[tuple[str, Any]]  # colours and names


def charts(outcome: Outcome, epochs: list[dict[str, Any]], best_epoch: int) -> list[Chart]:
    with rc_context(_STYLE):
        judged = [_reliability(outcome), _coverage(outcome)] if len(outcome.judged) else []
        latent = [_latent(outcome, outcome.record["latent_nodes"], outcome.record["latent"])] if outcome.record else []
        return [*judged, _uncertainties(outcome), *latent, *_training(epochs, best_epoch)]


def _axes(x: str, y: str) -> Axes:
    return Figure(figsize=(4.2, 3.1), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _chart(axes: Axes, title: str, caption: str, legend: list[tuple[str, Any]]) -> Chart:
    text = io.StringIO()
    with rc_context({"svg.hashsalt": title}):  # the charts share a page, and so their ids
        axes.figure.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :])
    return Chart(title, caption, re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL), legend)


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _reliability(outcome: Outcome) -> Chart:
    axes, (confidence, accuracy, sizes) = _axes("confidence", "accuracy"), outcome.reliability()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    axes.plot(confidence, accuracy, color=BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, s=8 + 200 * sizes / sizes.sum(), color=BLUE, clip_on=False)
    _in_percent(axes)
    caption = "On the diagonal, a confidence of 80% is right 80% of the time. Larger dots hold more nodes."
    return _chart(axes, "Reliability", caption, [])


def _coverage(outcome: Outcome) -> Chart:
    axes, legend = _axes("coverage: the share of nodes answered", "accuracy"), []
    for column, colour in (("confidence", BLUE), ("evidence", ORANGE)):
        axes.plot(*outcome.accuracy_by_coverage(column), color=colour)
        legend.append((colour, f"by {column}"))
    axes.set_ylim(bottom=min(axes.get_ylim()[0], axes.get_ylim()[1] - 0.05), top=min(axes.get_ylim()[1] + 0.002, 1.005))
    _in_percent(axes)
    caption = "The accuracy if only the surest nodes are answered, and the others go to a person."
    return _chart(axes, "Accuracy against coverage", caption, legend)


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, groups: list[tuple[str, Any, np.ndarray]]) -> list[tuple[str, Any]]:
    """Returns the legend of the groups that have members."""
    for colour, _, members in groups:
        axes.plot(x[members], y[members], "o", color=colour, markersize=3, markeredgewidth=0, alpha=0.7)
    return [(colour, name) for colour, name, members in groups if members.any()]


def _uncertainties(outcome: Outcome) -> Chart:
    nodes = np.union1d(pictured_nodes(len(outcome.predictions)), sample_of(outcome.judged, _JUDGED_DOTS))
    truth, is_labelled = outcome.truth[nodes], outcome.labels[nodes] != UNLABELLED
    is_right, evidence = truth == outcome.predicted[nodes], outcome.column("evidence")[nodes]
    axes = _axes("evidence (epistemic doubt grows to the left)", "entropy (aleatoric doubt)")
    groups = [
        (GREY, "unlabelled", ~is_labelled),
        (BLUE, "right", is_right),
        (ORANGE, "wrong", ~is_right & (truth != UNSEEN)),
        (BLACK, "unseen class", is_labelled & (truth == UNSEEN)),
    ]
    legend = _dots(axes, evidence, outcome.column("aleatoric")[nodes], groups)
    axes.set_xscale("log" if evidence.max() > 30 * np.median(evidence) else "linear")
    caption = f"For {len(nodes):,} nodes. At the top the evidence conflicts; at the left there is little of it."
    return _chart(axes, "Aleatoric against epistemic", caption, legend)


def _latent(outcome: Outcome, nodes: np.ndarray, points: np.ndarray) -> Chart:
    axes, (x, y) = _axes("first main axis", "second main axis"), on_main_axes(torch.from_numpy(points)).numpy().T
    predicted = outcome.predicted[nodes]
    is_unseen = (outcome.labels[nodes] != UNLABELLED) & (outcome.truth[nodes] == UNSEEN)
    largest = np.sort(np.argsort(-np.bincount(predicted), kind="stable")[: len(CLASS_COLOURS)])
    groups = [(GREY, "other classes", ~np.isin(predicted, largest) & ~is_unseen)]
    for colour, place in zip(CLASS_COLOURS, largest, strict=False):
        groups.append((colour, outcome.model.classes[place], (predicted == place) & ~is_unseen))
    legend = _dots(axes, x, y, [*groups, (BLACK, "unseen class", is_unseen)])
    axes.set(xlim=bulk(x), ylim=bulk(y))
    caption = f"Where the encoder puts {len(nodes):,} nodes by their own features, in the colour of the prediction."
    return _chart(axes, "Latent space", caption, legend)


def _training(epochs: list[dict[str, Any]], best_epoch: int) -> list[Chart]:
    panels = {
        "Training curves: loss": [(BLUE, "train_loss", "training loss"), (ORANGE, "valid_nll", "validation NLL")],
        "Training curves: accuracy": [(ORANGE, "valid_accuracy", "validation accuracy")],
    }
    drawn = []
    for title, curves in panels.items():
        if not (curves := [curve for curve in curves if epochs and epochs[0][curve[1]] is not None]):
            continue
        axes = _axes("epoch", title.split()[-1])
        for colour, key, _ in curves:
            axes.plot(
                [line["epoch"] for line in epochs],
                [line[key] for line in epochs],
                color=colour,
                marker="." * (len(epochs) < 20),
            )
        axes.axvline(best_epoch, color=GREY, linestyle="--")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        caption = f"Before calibration. The model is that of epoch {best_epoch:,}."
        drawn.append(_chart(axes, title, caption, [(colour, name) for colour, _, name in curves]))
    return drawn
