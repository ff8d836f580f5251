"""Where one node's evidence came from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.split import Role
from gpn_dgl.report.doubts import CAUSES, Usual, pseudo_counts
from gpn_dgl.text import aligned, printable
from gpn_dgl.training.outward import Outward
from gpn_dgl.training.predict import prediction_table

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN_CLASSES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`pseudo_counts` are those before calibration shares them out anew. With 1 for each class they sum to `evidence`.

    `sources` has a row for each node that supplied some, the largest first. Its column `counts_<class>` sums to that
    class's pseudo-count. A rank is the share of the training graph's nodes that have less.
    """

    node_id: Any
    label: Any
    role: str | None
    prediction: Any
    confidence: float
    probabilities: dict[Any, float]
    evidence: float
    evidence_rank: float
    own_evidence_rank: float
    neighbours: int
    doubts: list[str]
    pseudo_counts: dict[Any, float]
    sources: "DataFrame"

    def to_dict(self) -> dict[str, Any]:
        """Of types that JSON has."""
        return vars(self) | {"sources": pa.Table.from_pandas(self.sources).to_pylist()}

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, top: int = 10) -> str:
        classes = sorted(self.probabilities, key=self.probabilities.__getitem__, reverse=True)
        known = f" It is a {self.role} node with the label {printable(self.label)}." * (self.label is not None)
        doubts = [f"Doubt from {cause}: {CAUSES[cause]}." for cause in self.doubts]
        lines = [
            f"Node {printable(self.node_id)}: {printable(self.prediction)} with confidence {self.confidence:.1%}, "
            f"then {printable(classes[1])} with {self.probabilities[classes[1]]:.1%}.{known}",
            *(doubts or ["No doubt from conflict, odd features, odd neighbours or isolation."]),
            f"Its evidence of {self.evidence:,.5g} is above that of {self.evidence_rank:.0%} of the nodes in training, "
            f"and that from its own features above {self.own_evidence_rank:.0%}. "
            f"It has {self.neighbours:,} neighbour(s).",
            "",
            "Pseudo-counts before calibration, by the node that supplied them:",
        ]
        return "\n".join(lines + aligned(self._rows(classes, top), text_columns=3))

    def _rows(self, classes: list[Any], top: int) -> list[list[str]]:
        sources, shown, rest = self.sources, classes[:_SHOWN_CLASSES], classes[_SHOWN_CLASSES:]
        groups = [[each] for each in shown] + [rest] * bool(rest)
        counts = np.stack([sources[[f"counts_{each}" for each in group]].sum(axis=1) for group in groups], 1)
        numbers = np.column_stack([sources["weight"], sources["counts"], counts])

        def row(words: list[str], values: np.ndarray) -> list[str]:
            return [
                *words,
                f"{values[0]:.3f}",
                *(f"{value:,.1f}" if value < 1e7 else f"{value:.3g}" for value in values[1:]),
            ]

        has_row = (sources["relation"] == "itself").to_numpy() | (np.arange(len(sources)) < top)
        first = pa.Table.from_pandas(sources[["node_id", "relation", "label"]][has_row], preserve_index=False)
        words = [["" if value is None else printable(value) for value in each.values()] for each in first.to_pylist()]
        rows = [["node", "relation", "label", "weight", "all", *map(printable, shown), *["others"] * bool(rest)]]
        rows += map(row, words, numbers[has_row])
        if len(others := numbers[~has_row]):
            rows.append(row([f"{len(others):,} more", "", ""], others.sum(0)))
        return [*rows, row(["sum", "", ""], numbers.sum(0))]


def explained(graph: Outward, node_id: str, usual: Usual) -> Explanation:
    node = int(graph.finder.places([node_id])[0])
    model, (sources, weights) = graph.model, graph.shares(node)
    own_counts = graph.own_counts(sources).numpy()
    parts, own = weights[:, None] * own_counts, torch.from_numpy(own_counts[sources == node])
    mixed = torch.from_numpy(parts.sum(0, keepdims=True)).float()  # the node's own counts are in it already
    posterior = model.posterior(mixed, mixed)
    table = prediction_table(graph.finder.ids.slice(node, 1), posterior, own, model.classes)

    neighbours, order = graph.topology.neighbours(node), np.argsort(-parts.sum(1), kind="stable")
    relations = np.where(sources == node, 0, np.where(np.isin(sources, neighbours), 1, 2))
    labels = model.schema.known_labels(
        np.full(len(sources), UNLABELLED) if graph.labels is None else graph.labels[sources]
    )
    columns = {
        "node_id": graph.finder.ids.take(sources),
        "relation": pa.array(["itself", "neighbour", "further"]).take(relations),
        "label": labels,
        "weight": weights,
        "counts": parts.sum(1),
        **{f"counts_{label}": part for label, part in zip(model.classes, parts.T, strict=True)},
    }
    (answer,), classes = table.to_pylist(), model.classes.tolist()
    counts, own_sum = pseudo_counts(table, len(classes))
    return Explanation(
        node_id=answer["node_id"],
        label=labels[int(np.searchsorted(sources, node))].as_py(),
        role=None if graph.roles is None else Role(graph.roles[node]).word,
        prediction=answer["prediction"],
        confidence=answer["confidence"],
        probabilities={label: answer[f"p_{label}"] for label in classes},
        evidence=answer["evidence"],
        evidence_rank=float(np.mean(usual.counts < counts)),
        own_evidence_rank=float(np.mean(usual.own_counts < own_sum)),
        neighbours=len(neighbours),
        doubts=[cause for cause, has_it in usual.causes(table, np.array([not len(neighbours)])).items() if has_it[0]],
        pseudo_counts=dict(zip(classes, parts.sum(0).tolist(), strict=True)),
        sources=as_frame(pa.table(columns).take(order)),
    )


def as_frame(table: pa.Table) -> "DataFrame":
    """Labels that are numbers stay whole beside missing ones."""
    return table.to_pandas(integer_object_nulls=True)
