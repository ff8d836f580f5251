"""How a graph's tables became numbers. A model keeps this, so that new tables become the same numbers."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.split import TRAIN_SHARE


@dataclass(frozen=True)
class Column:
    """A source of `width` features: a column of the nodes' table, a separate array, or the graph's structure.

    A column of text has a feature for each of its `values`. In the others, a missing number becomes its `fill`, as
    all do if it `is_constant`. Then a number x becomes (x - centre) / spread if those are given, and the asinh of that
    if `compressed`. The last three fields say what the column was like in training.
    """

    name: str
    kind: str
    width: int = 1
    values: list[str] = field(default_factory=list)
    fill: list[float] = field(default_factory=list)
    marks_missing: bool = False  # by one more feature
    centre: list[float] = field(default_factory=list)
    spread: list[float] = field(default_factory=list)
    compressed: bool = False
    is_constant: bool = False
    notation: str = field(default="", compare=False)  # its decimal mark, or its order of day, month and year
    usual: list[float] = field(default_factory=list, compare=False)  # the range of nearly all its numbers
    missing_share: float = field(default=0.0, compare=False)

    @property
    def is_plain(self) -> bool:
        """Whether its features are the user's own numbers."""
        return self.kind in ("number", "boolean", "list", "array") and not (self.marks_missing or self.centre)

    def to_dict(self) -> dict[str, Any]:
        return {part.name: value for part in fields(self) if (value := getattr(self, part.name))}


@dataclass(frozen=True)
class Schema:
    """A graph of arrays has the empty one."""

    columns: list[Column] = field(default_factory=list)
    key_columns: dict[str, str | None] = field(default_factory=dict)  # the names of id, src, dst and weight
    has_header: bool = True
    label_names: list[Any] = field(default_factory=list)  # if there are any, a label is a place among them
    scaling: str | None = None  # that the columns call for, where the matrix alone would mislead
    train_share: float = TRAIN_SHARE

    @property
    def is_of_tables(self) -> bool:
        return bool(self.columns)

    def named(self, labels: np.ndarray) -> np.ndarray:
        """The labels as the user wrote them."""
        return label_array(self.label_names)[labels] if self.label_names else labels

    def known_labels(self, labels: np.ndarray) -> pa.Array:
        """The same, with null for no label."""
        known = pa.array(labels, mask=labels == UNLABELLED)
        return pa.array(self.label_names).take(known) if self.label_names else known

    def gives_features_of(self, other: "Schema") -> bool:
        """Whether a model that was trained with the one can score a graph that was read with the other."""
        if not all(column.is_plain for column in self.columns + other.columns):
            return self.columns == other.columns
        ours, theirs = ([column.name for column in schema.columns] for schema in (self, other))
        return ours == theirs or not (ours and theirs)

    def to_dict(self) -> dict[str, Any] | None:
        columns = [{"name": column.name} | column.to_dict() for column in self.columns]
        return asdict(replace(self, columns=[])) | {"columns": columns} if self.is_of_tables else None

    @classmethod
    def from_dict(cls, stored: dict[str, Any] | None) -> "Schema":
        schema = cls(**stored or {})
        return replace(schema, columns=[Column(**column) for column in stored["columns"]]) if stored else schema


def label_array(labels: list[Any]) -> np.ndarray:
    return np.array(labels, object if isinstance(labels[0], str) else None)


NO_SCHEMA = Schema()
