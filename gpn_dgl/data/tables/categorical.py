"""Columns of categories, tags and free text as features: an indicator for each value or word."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gpn_dgl.data.schema import Column
from gpn_dgl.data.tables.cells import Cells, is_list
from gpn_dgl.data.tables.column_log import Note
from gpn_dgl.data.tables.spelling import as_codes, folded
from gpn_dgl.text import listed

MANY_CATEGORIES = 256
MAX_VALUES = 2048
_FEW_ROWS = 16


class Tokens(NamedTuple):
    """Which rows have which of the `values`, in which spellings of one value may repeat."""

    values: pa.Array
    rows: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, cells: Cells, kind: str) -> "Tokens":
        if kind == "category":
            values, places = cells.distinct
            return cls(as_codes(folded(values)), np.arange(len(places)), places)
        lists = cells.values
        if kind == "tags" and not is_list(lists.type):  # as pandas or JSON write them
            lists = pc.split_pattern_regex(pc.utf8_trim(cells.text, "[]'\" "), r"""['"]\s*,?\s*['"]""")
        elif not is_list(lists.type):
            lists = pc.split_pattern_regex(folded(cells.text), r"[^\pL\pN]+")
        lists = lists.combine_chunks()
        words = pc.list_flatten(lists).cast(pa.large_string()).fill_null("").dictionary_encode()
        return cls(folded(words.dictionary), pc.list_parent_indices(lists).to_numpy(), words.indices.to_numpy())


def explosion(cells: Cells) -> str | None:
    """Why its categories would be too many to learn from, if so."""
    count, rows = len(cells.distinct[0]), len(cells.values)
    filled = rows - (pc.sum(pc.equal(cells.text, "")).as_py() or 0)
    if count > MANY_CATEGORIES or count > max(_FEW_ROWS, filled / 2):
        examples = listed(cells.distinct[0][:2].to_pylist())
        return f"looks like free text or ids, with {count:,} different values in {rows:,} rows, such as {examples}"
    return None


def is_prose(cells: Cells) -> bool:
    return pc.mean(pc.count_substring(cells.distinct[0][:1000], " ")).as_py() >= 2


def fitted(name: str, kind: str, tokens: Tokens) -> Column | None:
    """With its most frequent values. None if they tell no two nodes apart."""
    spellings = pa.table({"value": tokens.values, "count": np.bincount(tokens.places, minlength=len(tokens.values))})
    counts = spellings.group_by("value").aggregate([("count", "sum")])
    if kind != "category" or len(counts) > MANY_CATEGORIES:
        counts = counts.filter((pc.field("count_sum") > 1) & (pc.field("value") != ""))
    frequent = counts.sort_by([("count_sum", "descending"), ("value", "ascending")])["value"][:MAX_VALUES]
    return Column(name, kind, len(frequent), sorted(frequent.to_pylist())) if len(frequent) > 1 else None


def encoded(column: Column, tokens: Tokens, nodes: int) -> sp.csr_matrix:
    """A value that the column does not know has no feature."""
    places = (
        pc.index_in(tokens.values, pa.array(column.values, tokens.values.type)).fill_null(-1).to_numpy()[tokens.places]
    )
    known = places >= 0
    indicators = sp.csr_matrix((known[known], (tokens.rows[known], places[known])), (nodes, column.width))
    return indicators.astype(np.float32)


def share_without(indicators: sp.csr_matrix) -> float:
    """Of the rows, those that have none."""
    return float(np.mean(np.diff(indicators.indptr) == 0))


def described(column: Column, features: sp.csr_matrix) -> Note:
    others = round(share_without(features) * features.shape[0])
    detail = f": {column.width:,} values ({listed(column.values, 4)})"
    return Note(column.kind, detail + f"; {others:,} rows have none of them" * bool(others))
