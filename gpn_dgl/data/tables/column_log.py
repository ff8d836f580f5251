"""Prints how each column was read."""

import logging
from itertools import groupby
from typing import NamedTuple

from gpn_dgl.data.tables.table import Table
from gpn_dgl.text import printable

log = logging.getLogger(__name__)

_LISTED_ALIKE = 8


class Note(NamedTuple):
    """A long run of columns with the same `general` part gets one line, without their `detail`."""

    general: str
    detail: str = ""


def log_columns(table: Table, notes: dict[str, Note]) -> None:
    lines = [f"{table.origin}: {len(table):,} rows{'' if table.has_header else ', no header'}"]
    ordered = {name: notes.get(name, Note("not read")) for name in {**table.columns, **notes}}
    for general, names in groupby(ordered, key=lambda name: ordered[name].general):
        shown = [(printable(name), ordered[name].detail) for name in names]
        if len(shown) > _LISTED_ALIKE:
            shown = [(f"{shown[0][0]} … {shown[-1][0]}", f" ({len(shown):,} columns)")]
        lines += [f"  {name:<19} {general}{detail}" for name, detail in shown]
    log.info("\n".join(lines))
