"""A finished run's predictions beside what is known of its nodes, and the figures that follow from both."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.arrays import ArrayFolder
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import UNSEEN
from gpn_dgl.report.doubts import COLUMNS, Usual
from gpn_dgl.report.review import review_queue
from gpn_dgl.training.node_record import recorded_nodes
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.tables import read_table


@dataclass(frozen=True, eq=False)
class Outcome:
    """A run without a `record` knows neither labels nor edges."""

    model: Trained
    predictions: pa.Table
    record: ArrayFolder | None

    @classmethod
    def of(cls, run: RunFolder, model: Trained) -> "Outcome":
        return cls(model, pa.concat_tables(read_table(run.predictions, COLUMNS)), recorded_nodes(run))

    def column(self, name: str) -> np.ndarray:
        return self.predictions[name].to_numpy()

    def _class_places(self, labels: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return pc.index_in(labels, pa.array(self.model.classes)).fill_null(UNSEEN).to_numpy()

    @cached_property
    def predicted(self) -> np.ndarray:
        """As places among the model's classes, like `truth`."""
        return self._class_places(self.predictions["prediction"])

    @cached_property
    def labels(self) -> np.ndarray:
        return self.record["labels"] if self.record else np.full(len(self.predictions), UNLABELLED)

    @cached_property
    def truth(self) -> np.ndarray:
        return self._class_places(self.model.schema.known_labels(self.labels))

    @cached_property
    def judged_role(self) -> Role | None:
        """The set that the figures are about."""
        roles = self.record["roles"][self.truth != UNSEEN] if self.record else []
        return next((role for role in (Role.TEST, Role.VALID) if role in roles), None)

    @cached_property
    def judged(self) -> np.ndarray:
        """Its nodes of the classes that the model knows."""
        if not (self.record and self.judged_role):
            return np.empty(0, np.int64)
        return np.flatnonzero((self.record["roles"] == self.judged_role) & (self.truth != UNSEEN))

    @cached_property
    def is_right(self) -> np.ndarray:
        """For each of `judged`."""
        return self.predicted[self.judged] == self.truth[self.judged]

    @cached_property
    def causes(self) -> dict[str, np.ndarray]:
        is_isolated = np.diff(self.record["indptr"]) == 1 if self.record else np.zeros(len(self.predictions), bool)
        return Usual.of(self.predictions, len(self.model.classes)).causes(self.predictions, is_isolated)

    def review_queue(self, most: int) -> pa.Table:
        return review_queue(self.predictions, self.causes, self.labels, self.model.schema, most)

    def by_class(self) -> list[dict[str, Any]]:
        """What cannot be computed is NaN."""
        truth, predicted, size = self.truth[self.judged], self.predicted[self.judged], len(self.model.classes)
        support, claimed, right = (
            np.bincount(each, minlength=size) for each in (truth, predicted, truth[self.is_right])
        )
        with np.errstate(invalid="ignore"):
            columns = {
                "label": self.model.classes,
                "nodes": support,
                "precision": right / claimed,
                "recall": right / support,
                "f1": 2 * right / (support + claimed),
                "confidence": np.bincount(predicted, self.column("confidence")[self.judged], size) / claimed,
                "predicted": np.bincount(self.predicted, minlength=size),
            }
        return pa.table(columns).to_pylist()

    def reliability(self, bins: int = 10) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean confidence, the accuracy and the size of each bin that has nodes."""
        confidence = self.column("confidence")[self.judged].astype(np.float64)
        places = np.minimum(confidence * bins, bins - 1).astype(np.int64)
        sizes = np.bincount(places)
        confidences, accuracies = (
            np.bincount(places, each)[sizes > 0] / sizes[sizes > 0] for each in (confidence, self.is_right)
        )
        return confidences, accuracies, sizes[sizes > 0]

    def accuracy_by_coverage(self, column: str, points: int = 100) -> tuple[np.ndarray, np.ndarray]:
        """Shares of the nodes, and the accuracy on that share of them where `column` is highest."""
        right = self.is_right[np.argsort(-self.column(column)[self.judged], kind="stable")].cumsum()
        sizes = np.unique(np.ceil(np.arange(1, points + 1) * len(right) / points).astype(np.int64))
        return sizes / len(right), right[sizes - 1] / sizes
