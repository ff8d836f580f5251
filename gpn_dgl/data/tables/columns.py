"""Decides what each feature column is, and turns all of them into one matrix."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gpn_dgl.data.features import SPARSE_BELOW, WIDE_FROM, Features, dense, stored_values
from gpn_dgl.data.schema import Column
from gpn_dgl.data.tables import categorical, numeric
from gpn_dgl.data.tables.cells import FALSE, TRUE, Cells, is_list
from gpn_dgl.data.tables.column_log import Note
from gpn_dgl.data.tables.guards import LeakGuard, stray_split
from gpn_dgl.data.tables.table import UNNAMED, is_text
from gpn_dgl.errors import GpnError
from gpn_dgl.memory import require_host_memory

_LOOKS = {  # of folded text. A column is what most of its values look like, and then all must be that.
    "date": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./-]\d\d?[./-](\d\d){1,2}"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})([ t]\d.*)?$",
    "list": r"^[\[{][-+\d\s.,enaif]*[\]}]$",
    "number": r"^[-+−(]?[$€£¥]? ?[\d.,' ]*\d(e[-+]?\d+)?( ?[%$€£¥]| \pL{1,4})?[-)]?$",
}
_LOOKED_AT = 1000


@dataclass(frozen=True, eq=False)
class Reading:
    """One source of features as read: numbers with a row for each node, tokens, or a matrix that stays as it is."""

    column: Column
    content: Any
    profile: numeric.Profile | None = None

    def encoded(self, nodes: int) -> tuple[Features, Note]:
        """With its description."""
        if isinstance(self.content, categorical.Tokens):
            features = categorical.encoded(self.column, self.content, nodes)
            return features, categorical.described(self.column, features)
        if not self.column.fill:
            return self.content, Note(f"{self.column.width:,} number(s), as they are")
        return numeric.encoded(self.column, self.content), numeric.described(self.column, self.content)


class Verdict(NamedTuple):
    """A column is read, or `unused` for a reason, or stands under an `objection`."""

    reading: Reading | None = None
    unused: str = ""
    objection: str | None = None


def judged(cells: Cells, guard: LeakGuard, as_categories: bool, kept: bool) -> Verdict:
    kind = "category" if as_categories else kind_of(cells)
    if kind in ("category", "words"):
        return _judged_text(cells, kind, guard, kept)
    content = numbers_of(cells, kind)
    if not (profile := numeric.profiled(cells.name, kind, content)):
        return Verdict(unused="it is empty")
    if cells.name.startswith(UNNAMED) and not kept and not (content % 1).any():
        return Verdict(unused="it has no name, and looks like row numbers")
    codes = content[:, 0] if content.shape[1] == 1 else content.argmax(1) if profile.is_binary else None
    objection = None if kept or codes is None else stray_split(cells.name, []) or guard.leak(codes)
    return Verdict(Reading(profile.column, content, profile), objection=objection)


def _judged_text(cells: Cells, kind: str, guard: LeakGuard, kept: bool) -> Verdict:
    if kind == "category" and (explosion := categorical.explosion(cells)):
        if not kept:
            return Verdict(objection=guard.leak(cells.distinct[1]) or explosion)
        kind = "words" if categorical.is_prose(cells) else kind
    tokens = categorical.Tokens.of(cells, kind)
    if not (column := categorical.fitted(cells.name, kind, tokens)):
        return Verdict(
            unused="no two of its values are in use" if len(tokens.values) > 1 else "all its cells are alike"
        )
    if kept or kind == "words":
        return Verdict(Reading(column, tokens))
    return Verdict(
        Reading(column, tokens), objection=stray_split(cells.name, column.values) or guard.leak(tokens.places)
    )


def kind_of(cells: Cells) -> str:
    kind = cells.values.type
    if is_list(kind):
        return "words" if is_text(kind.value_type) else "list"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "date"
    if pa.types.is_boolean(kind):
        return "boolean"
    if cells.plain_numbers is not None or not len(sample := cells.sample(_LOOKED_AT)):
        return "number"
    values = set(sample.to_pylist())
    if values <= {*TRUE, *FALSE} and not values <= {"0", "1"}:
        return "boolean"
    alike = (name for name, look in _LOOKS.items() if pc.mean(pc.match_substring_regex(sample, look)).as_py() >= 0.5)
    return next(alike, "category")


def numbers_of(cells: Cells, kind: str, width: int | None = None) -> np.ndarray:
    if kind == "list":
        return cells.lists(width)
    return {"number": cells.numbers, "boolean": cells.booleans, "date": cells.days}[kind]()[:, None]


def as_saved(cells: Cells, column: Column) -> Reading:
    if column.values:
        return Reading(column, categorical.Tokens.of(cells, column.kind))
    return Reading(column, numbers_of(cells, column.kind, column.width))


def as_plain_numbers(cells: Cells) -> Reading:
    """For a model that was trained on arrays, and so knows no column."""
    if (kind := kind_of(cells)) not in ("number", "boolean", "list"):
        raise GpnError(
            f"{cells.table.origin}, column {cells.name!r}: the model was trained on arrays, "
            "and takes only numbers; give --drop"
        )
    content = numbers_of(cells, kind)
    cells.refuse(
        np.flatnonzero(np.isnan(content).any(1)), "is missing, which a model that was trained on arrays cannot fill"
    )
    return Reading(Column(cells.name, kind, content.shape[1]), content)


def refuse_objections(origin: str, verdicts: dict[str, Verdict]) -> None:
    if objections := {name: verdict.objection for name, verdict in verdicts.items() if verdict.objection}:
        causes = "; ".join(f"column {name!r} {objection}" for name, objection in list(objections.items())[:10])
        names = ",".join(objections)
        names = names if re.fullmatch(r"[\w,]+", names) else repr(names)
        raise GpnError(f"{origin}: {causes}. Give --drop {names}, or --keep for any that you do mean to use")


def balanced(readings: list[Reading]) -> tuple[list[Reading], str | None]:
    """With the scaling that suits them, if the matrix would not show it.

    Many indicators are best scaled by row, as standardising would blow up the rare ones. Measurements beside them
    must then be standardised first, or an amount in cents would be all that a row holds.
    """
    measured = [bool(each.profile and each.profile.is_measurement) for each in readings]
    if not any(measured):
        return readings, None
    if sum(each.column.width for each in readings if not each.profile or each.profile.is_sparse) < WIDE_FROM:
        return readings, "standard"
    return [
        replace(each, column=each.profile.standardised()) if each.profile and is_measured else each
        for each, is_measured in zip(readings, measured, strict=True)
    ], "row"


def joined(blocks: list[Features]) -> Features:
    if len(blocks) == 1:
        return blocks[0]
    nodes, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    stored = sum(stored_values(block).size for block in blocks)
    if stored < SPARSE_BELOW * nodes * width:
        return sp.hstack(list(map(sp.csr_matrix, blocks)), "csr")
    require_host_memory(8 * nodes * width, f"{width:,} features for {nodes:,} nodes", "drop some columns")
    return np.concatenate(list(map(dense, blocks)), 1)
