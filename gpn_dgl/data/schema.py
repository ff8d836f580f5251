"""How a graph's tables became numbers. A model keeps this, so that new tables become the same numbers."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from gpn_dgl.data.split import TRAIN_SHARE


@dataclass(frozen=True)
class Column:
    """A source of `width` features: a column of the nodes' table, a separate array, or the graph's structure.

    A `category` or `words` column has a feature for each of its `values`. In the others, a missing number becomes its
    `fill`; then a number x becomes (x - centre) / spread if those are given, and the asinh of that if `compressed`.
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
    label_names: list[str] = field(default_factory=list)  # if labels are text, a label is a place in this list
    scaling: str | None = None  # that the columns call for, where the matrix alone would mislead
    train_share: float = TRAIN_SHARE

    def __bool__(self) -> bool:
        return bool(self.columns)

    def named(self, labels: np.ndarray) -> np.ndarray:
        """The labels as the user wrote them."""
        return np.array(self.label_names, object)[labels] if self.label_names else labels

    def gives_features_of(self, other: "Schema") -> bool:
        """Whether a model that was trained with the one can score a graph that was read with the other."""
        if not all(column.is_plain for column in self.columns + other.columns):
            return self.columns == other.columns
        return not (self and other) or [each.name for each in self.columns] == [each.name for each in other.columns]

    def to_dict(self) -> dict[str, Any] | None:
        columns = [{"name": column.name} | column.to_dict() for column in self.columns]
        return asdict(replace(self, columns=[])) | {"columns": columns} if self else None

    @classmethod
    def from_dict(cls, stored: dict[str, Any] | None) -> "Schema":
        schema = cls(**stored or {})
        return replace(schema, columns=[Column(**column) for column in stored["columns"]]) if stored else schema


NO_SCHEMA = Schema()
