"""Finds the role of each column, and builds the graph."""

import logging
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.split import share_for_few_labels
from gpn_dgl.data.structure import STRUCTURE, structural_features
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.labels import Labels, read_labels, read_roles
from gpn_dgl.data.tables.links import indexed_ids, places_of, read_edges, refuse_totals_row
from gpn_dgl.data.tables.node_features import fitted_features, saved_features
from gpn_dgl.data.tables.opening import opened
from gpn_dgl.data.tables.source import LINQS_ENDINGS, NONE, USUAL_NAMES, Tables
from gpn_dgl.data.tables.table import Table, plain_name
from gpn_dgl.data.tables.text_files import Expectation
from gpn_dgl.data.topology import Topology
from gpn_dgl.errors import GpnError
from gpn_dgl.text import printable

log = logging.getLogger(__name__)

_WITHOUT_HEADER = {"id": 0, "label": -1, "src": 0, "dst": 1}
_LISTED_ALIKE = 8


def read_tables(source: Tables, saved: Schema | None = None) -> Graph:
    """With a model's `saved` schema, the features are made as they were for it, and no label is read."""
    return _Reader(source, saved).graph()


class _Reader:
    def __init__(self, source: Tables, saved: Schema | None) -> None:
        self._source, self._saved = source, saved
        self._saved_names = saved.key_columns if saved else {}

    def graph(self) -> Graph:
        nodes, edges, array = self._source.located()
        table = self._nodes(nodes)
        ids = Cells(table, self._required(table, "id"))
        if not len(table):
            raise GpnError(f"{table.origin} has no rows")
        index = indexed_ids(ids)
        graph_of = self._for_training if self._saved is None else self._for_prediction
        features, labels, roles, schema = graph_of(table, ids.name, array)

        topology, edge_names = self._topology(edges, index, table.origin)
        refuse_totals_row(ids, topology.degrees)
        if features is None:
            log.info(f"Features: none were given, so {STRUCTURE.width} structural ones take their place")
            features = structural_features(topology, index.ids)
        schema = replace(schema, key_columns={"id": ids.name, **edge_names}, has_header=table.has_header)
        return Graph(topology, features, labels, roles, ids=index.ids, schema=schema)

    def _names_for(self, role: str) -> list[str]:
        if typed := getattr(self._source, f"{role}_column"):
            return [typed]
        return list(filter(None, [self._saved_names.get(role), *USUAL_NAMES[role]]))

    def _names(self, role: str, cells: list[str]) -> bool:
        """Whether a row has the name of the column with that role. A number there may as well be data."""
        wanted = {plain_name(name) for name in self._names_for(role) if not name.isdecimal()}
        return any(plain_name(cell) in wanted for cell in cells if not cell.isdecimal())

    def _found(self, table: Table, role: str) -> str | None:
        if (typed := getattr(self._source, f"{role}_column")) == NONE and not table.find(NONE):
            return None
        if typed:
            return table.named(typed, f"--{role}-column")
        if found := table.find(*self._names_for(role)):
            return found
        place = _WITHOUT_HEADER.get(role, len(table.columns))
        return list(table.columns)[place] if not table.has_header and place < len(table.columns) else None

    def _required(self, table: Table, role: str) -> str:
        if found := self._found(table, role):
            return found
        headless = ", or give --header no if the first row is data" * (role == "id" and table.is_of_text)
        raise table.missing(self._names_for(role)[0], f"Name it with --{role}-column{headless}")

    def _nodes(self, nodes: Any) -> Table:
        header = self._source.header
        is_linqs = isinstance(nodes, Path) and nodes.suffix == LINQS_ENDINGS["nodes"]
        may_have_none = header == "no" or (
            header == "auto" and (is_linqs or bool(self._saved and not self._saved.has_header))
        )
        expected = Expectation(lambda cells: header != "no" and self._names("id", cells), lambda _: may_have_none)
        return opened(nodes, "nodes", self._source.encoding, expected)

    def _for_training(
        self, table: Table, id_name: str, array: Any
    ) -> tuple[Any, np.ndarray, np.ndarray | None, Schema]:
        source, dropped = self._source, table.all_named(self._source.drop, "--drop")
        label, split = self._found(table, "label"), self._found(table, "split")
        if label is None and source.label_column != NONE:
            label = self._required(table, "label")
        notes = dict.fromkeys(dropped, ("not read: dropped", "")) | {id_name: ("id", "")}
        if label == id_name:
            raise GpnError(f"{table.origin}: column {label!r} cannot be both the id and the label")
        labels, roles = Labels(np.full(len(table), UNLABELLED), [], ""), None
        if label:
            labels = read_labels(
                Cells(table, label), source.unlabelled, label in table.all_named(source.keep, "--keep")
            )
            notes[label] = labels.description, ""
        if split and split not in dropped:
            roles, notes[split] = read_roles(Cells(table, split), labels.labels), ("split", "")
        elif unused := table.find(*USUAL_NAMES["split"]):
            notes[unused] = "not read: the split is drawn", ""
        features = fitted_features(
            table, [name for name in table.columns if name not in notes], array, labels.labels, source
        )
        _log_columns(table, notes | features.notes)
        share = source.train_share or share_for_few_labels(labels.labels)
        schema = Schema(features.columns, label_names=labels.names, scaling=features.scaling, train_share=share)
        return features.matrix, labels.labels, roles, schema

    def _for_prediction(self, table: Table, id_name: str, array: Any) -> tuple[Any, np.ndarray, None, Schema]:
        assert self._saved is not None
        unused = {id_name}
        if not self._saved:  # which would name the features
            named = (table.find(*self._names_for(role)) for role in ("label", "split"))
            unused |= {*filter(None, named), *table.all_named(self._source.drop, "--drop")}
        names = [name for name in table.columns if name not in unused]
        features = saved_features(table, names, array, self._saved, self._source)
        _log_columns(table, {id_name: ("id", "")} | features.notes)
        return (
            features.matrix,
            np.full(len(table), UNLABELLED),
            None,
            Schema(features.columns, scaling=features.scaling),
        )

    def _topology(self, edges: Any, index: IdIndex, nodes_origin: str) -> tuple[Topology, dict[str, str | None]]:
        expected = Expectation(
            lambda cells: self._names("src", cells) and self._names("dst", cells),
            partial(self._is_an_edge, edges, index),
        )
        table = opened(edges, "edges", self._source.encoding, expected)
        names: dict[str, str | None] = {role: self._required(table, role) for role in ("src", "dst")}
        if names["src"] == names["dst"]:
            raise GpnError(f"{table.origin}: column {names['src']!r} cannot be both ends of the edges")
        names["weight"] = self._weight_column(table)
        cells = {role: Cells(table, name, self._source.decimal) for role, name in names.items() if name}
        drops = self._source.unknown_edges == "drop"
        pairs, weights = read_edges([cells["src"], cells["dst"]], cells.get("weight"), index, nodes_origin, drops)
        _log_columns(table, {each.name: (role, "") for role, each in cells.items()})
        return Topology.from_edges(pairs, len(index.ids), weights), names

    def _is_an_edge(self, file: Path, index: IdIndex, cells: list[str]) -> bool:
        """Of a first row that lacks the usual names."""
        source = self._source
        if source.header != "auto":
            return source.header == "no" and (places_of(pa.array(cells), index) != UNKNOWN).any()
        if ".csv" in file.name.lower() and cells == list(map(str, range(len(cells)))):
            if not (source.src_column or self._saved):
                raise GpnError(
                    f"{file}: the first row, {','.join(cells)}, could be an edge or pandas' header. Give "
                    "--src-column 1 --dst-column 2 for an edge, or --src-column 0 --dst-column 1 for a header"
                )
            return self._names_for("src")[0] != "0"
        return all(cells[:2]) and (places_of(pa.array(cells), index) != UNKNOWN).any()

    def _weight_column(self, table: Table) -> str | None:
        """New edges are weighted if, and only if, those of training were."""
        if not (table.has_header or len(table.columns) == 2 or self._source.weight_column or self._saved):
            raise GpnError(
                f"{table.origin} has {len(table.columns)} columns and no header. If the first two are the edges' ends, "
                "give --weight-column 3 or none; else give --src-column and --dst-column too"
            )
        if self._source.weight_column or "weight" not in self._saved_names:
            return self._found(table, "weight")
        if not (name := self._saved_names["weight"]):
            return None
        if found := self._found(table, "weight"):
            return found
        raise table.missing(
            name, "The model was trained with those weights; give --weight-column, or none to do without"
        )


def _log_columns(table: Table, notes: dict[str, tuple[str, str]]) -> None:
    lines = [f"{table.origin}: {len(table):,} rows{'' if table.has_header else ', no header'}"]
    ordered = [(name, notes.get(name, ("not read", ""))) for name in {**table.columns, **notes}]
    for general, group in groupby(ordered, key=lambda item: item[1][0]):
        shown = [(printable(name), detail) for name, (_, detail) in group]
        if len(shown) > _LISTED_ALIKE:
            shown = [(f"{shown[0][0]} … {shown[-1][0]}", f" ({len(shown):,} columns)")]
        lines += [f"  {name:<19} {general}{detail}" for name, detail in shown]
    log.info("\n".join(lines))
