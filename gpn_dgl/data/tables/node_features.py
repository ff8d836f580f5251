"""The feature matrix of a table of nodes: fitted to it for training, or made as a model's schema says."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.features import Features, as_array, dense, validated_features
from gpn_dgl.data.schema import Column, Schema
from gpn_dgl.data.structure import STRUCTURE
from gpn_dgl.data.tables import numeric
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.column_log import Note
from gpn_dgl.data.tables.columns import (
    Reading,
    Verdict,
    as_plain_numbers,
    as_saved,
    judged,
    refuse_objections,
)
from gpn_dgl.data.tables.guards import LeakGuard
from gpn_dgl.data.tables.joining import balanced, joined
from gpn_dgl.data.tables.source import Tables
from gpn_dgl.data.tables.table import UNNAMED, Table
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.text import listed
from gpn_dgl.threads import on_threads

ARRAY = "(array)"


class NodeFeatures(NamedTuple):
    """`matrix` is None if the features are to be structural. `notes` says how each column was read."""

    matrix: Features | None
    columns: list[Column]
    scaling: str | None
    notes: dict[str, Note]


def fitted_features(table: Table, names: list[str], array: Any, labels: np.ndarray, source: Tables) -> NodeFeatures:
    kept, codes = table.all_named(source.keep, "--keep"), table.all_named(source.categorical, "--categorical")
    guard = LeakGuard(labels)

    def verdict_on(name: str) -> Verdict:
        return judged(Cells(table, name, source.decimal), guard, as_categories=name in codes, kept=name in kept)

    verdicts = dict(zip(names, on_threads(verdict_on, names, len(table)), strict=True))
    refuse_objections(table.origin, verdicts)
    readings = [verdict.reading for verdict in verdicts.values() if verdict.reading]
    if array is not None:
        matrix = _array(array, table)
        column = Column(ARRAY, "array", matrix.shape[1])
        profile = numeric.profiled(column, matrix) if readings and not sp.issparse(matrix) else None
        readings.append(Reading(profile.column, matrix, True, profile) if profile else Reading(column, matrix))
    unused = {name: Note(f"not read: {verdict.unused}") for name, verdict in verdicts.items() if verdict.unused}
    return _assembled(table, *balanced(readings), unused)


def saved_features(table: Table, names: list[str], array: Any, schema: Schema, source: Tables) -> NodeFeatures:
    """Columns are found by name. For a model that was trained on arrays, they are taken in their order."""
    if not schema.is_of_tables:
        named = [name for name in names if not name.startswith(UNNAMED)]
        readings = [as_plain_numbers(Cells(table, name, source.decimal)) for name in named]
        if array is not None:
            matrix = _array(array, table)
            readings.append(Reading(Column(ARRAY, "array", matrix.shape[1]), matrix))
        return _assembled(table, readings, None, {})

    wanted = [column for column in schema.columns if column.kind not in ("array", "structure")]
    found = {column.name: name for column in wanted if (name := table.find(column.name)) in names}
    if lacking := [column.name for column in wanted if column.name not in found]:
        also = f", as it does {listed(lacking[1:])}" * (len(lacking) > 1)
        raise GpnError(f"{table.origin} has no feature column {lacking[0]!r}, which the model needs{also}")
    kept = table.all_named(source.keep, "--keep")

    def reading_of(column: Column) -> Reading:
        return as_saved(Cells(table, found[column.name], source.decimal), column, kept=found[column.name] in kept)

    readings = on_threads(reading_of, wanted, len(table))
    if (last := schema.columns[-1]).kind == "array":
        if array is None:
            raise GpnError(
                f"the model needs an array of {last.width:,} features beside {table.origin}; give --features"
            )
        if (matrix := _array(array, table)).shape[1] != last.width:
            raise GpnError(f"the model needs an array of {last.width:,} features, and this one has {matrix.shape[1]:,}")
        readings.append(Reading(last, dense(matrix), is_raw=True) if last.fill else Reading(last, matrix))
    features = _assembled(table, readings, schema.scaling, {})
    return features._replace(notes={found.get(name, name): note for name, note in features.notes.items()})


def _assembled(table: Table, readings: list[Reading], scaling: str | None, notes: dict[str, Note]) -> NodeFeatures:
    if not readings:
        return NodeFeatures(None, [STRUCTURE], None, notes)
    blocks, described = zip(*on_threads(Reading.encoded, readings, len(table)), strict=True)
    columns = [each.column for each in readings]
    notes |= {column.name: note for column, note in zip(columns, described, strict=True)}
    return NodeFeatures(validated_features(joined(list(blocks))), columns, scaling, notes)


def _array(given: Any, table: Table) -> Features:
    origin = given if isinstance(given, Path) else "the array of features"
    if isinstance(given, Path):
        with reading(given):
            given = sp.load_npz(given) if given.suffix.lower() == ".npz" else np.load(given, mmap_mode="r")
    try:
        matrix = validated_features(as_array(given))
    except GpnError as error:
        raise GpnError(f"{origin}: {error}") from error
    if matrix.shape[0] != len(table):
        raise GpnError(f"{origin} has {matrix.shape[0]:,} rows, and {table.origin} has {len(table):,}")
    return matrix
