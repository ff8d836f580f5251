"""One source of features: judged and fitted for training, or read as a model saved it."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpn_dgl.data.features import Features
from gpn_dgl.data.schema import Column
from gpn_dgl.data.tables import categorical, numeric
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.column_log import Note
from gpn_dgl.data.tables.drift import as_in_training, warn_of_new_values
from gpn_dgl.data.tables.guards import LeakGuard, stray_split
from gpn_dgl.data.tables.kinds import TEXT_KINDS, kind_of, numbers_of
from gpn_dgl.data.tables.table import UNNAMED
from gpn_dgl.errors import GpnError

_ROW_NUMBERS = re.compile(f"{UNNAMED}[0-9]+|index|level_0")


class Reading(NamedTuple):
    """`content` has a row for each node. If `is_raw`, it is numbers that `numeric` has yet to encode."""

    column: Column
    content: Features
    is_raw: bool = False
    profile: numeric.Profile | None = None

    def encoded(self) -> tuple[Features, Note]:
        if self.is_raw:
            return numeric.encoded(self.column, self.content), numeric.described(self.column, self.content)
        if self.column.kind in TEXT_KINDS:
            return self.content, categorical.described(self.column, self.content)
        return self.content, Note(f"{self.column.width:,} number(s), as they are")


class Verdict(NamedTuple):
    """A column is read, or `unused` for a reason, or stands under an `objection`."""

    reading: Reading | None = None
    unused: str = ""
    objection: str | None = None


def judged(cells: Cells, guard: LeakGuard, as_categories: bool, kept: bool) -> Verdict:
    kind = "category" if as_categories else kind_of(cells)
    if kind in TEXT_KINDS:
        return _judged_text(cells, kind, guard, kept)
    try:
        numbers, notation = numbers_of(cells, kind)
    except GpnError as error:
        raise GpnError(f"{error}. Correct it, or give --drop, or for codes --categorical") from error
    if not (profile := numeric.profiled(Column(cells.name, kind, numbers.shape[1], notation=notation), numbers)):
        return Verdict(unused="it is empty")
    if not kept and _ROW_NUMBERS.fullmatch(cells.name) and np.unique(numbers.round()).size == numbers.size:
        return Verdict(unused="it looks like row numbers")
    objection = None
    if not kept and profile.column.width == 1:
        objection = stray_split(cells.name, []) or guard.leak(numbers[:, 0])
    elif not kept and profile.is_binary:
        objection = guard.leak(numbers.argmax(1))
    return Verdict(Reading(profile.column, numbers, True, profile), objection=objection)


def _judged_text(cells: Cells, kind: str, guard: LeakGuard, kept: bool) -> Verdict:
    if kind == "category" and (explosion := categorical.explosion(cells)):
        if not kept:
            return Verdict(objection=guard.leak(cells.distinct[1]) or explosion)
        kind = "words" if categorical.is_prose(cells) else kind
    tokens = categorical.Tokens.of(cells, kind)
    if not (column := categorical.fitted(cells.name, kind, tokens)):
        return Verdict(unused="hardly a value occurs twice" if len(tokens.values) > 2 else "all its cells are alike")
    indicators = categorical.encoded(column, tokens, len(cells.values))
    reading = Reading(replace(column, missing_share=categorical.share_without(indicators)), indicators)
    if kept or kind != "category":
        return Verdict(reading)
    return Verdict(reading, objection=stray_split(cells.name, column.values) or guard.leak(tokens.places))


def refuse_objections(origin: str, verdicts: dict[str, Verdict]) -> None:
    if objections := {name: verdict.objection for name, verdict in verdicts.items() if verdict.objection}:
        causes = "; ".join(f"column {name!r} {objection}" for name, objection in list(objections.items())[:10])
        names = ",".join(objections)
        names = names if re.fullmatch(r"[\w,]+", names) else repr(names)
        raise GpnError(f"{origin}: {causes}. Give --drop {names}, or --keep for any that you do mean to use")


def as_saved(cells: Cells, column: Column, kept: bool) -> Reading:
    """A `kept` column is taken as it is, however it has changed."""
    if column.kind in TEXT_KINDS:
        indicators = categorical.encoded(column, categorical.Tokens.of(cells, column.kind), len(cells.values))
        if not kept:
            warn_of_new_values(cells, column, indicators)
        return Reading(column, indicators)
    numbers = numbers_of(replace(cells, usual_notation=column.notation), column.kind, column.width).values
    return Reading(column, numbers if kept else as_in_training(cells, column, numbers), is_raw=True)


def as_plain_numbers(cells: Cells) -> Reading:
    """For a model that was trained on arrays, and so knows no column."""
    if (kind := kind_of(cells)) not in ("number", "boolean", "list"):
        raise cells.error("the model was trained on arrays, and takes only numbers; give --drop")
    numbers = numbers_of(cells, kind).values
    cells.refuse(np.flatnonzero(np.isnan(numbers).any(1)), "is missing, and the model has no value to fill in")
    return Reading(Column(cells.name, kind, numbers.shape[1]), numbers)
