"""Builds the graph from its two tables."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpn_dgl.data.features import Features
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.id_index import IdIndex
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.schema import NO_SCHEMA, Schema
from gpn_dgl.data.split import share_for_few_labels
from gpn_dgl.data.structure import STRUCTURE, structural_features
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.column_log import Note, log_columns
from gpn_dgl.data.tables.edges import read_edges
from gpn_dgl.data.tables.key_columns import KeyColumns
from gpn_dgl.data.tables.labels import read_labels, read_roles
from gpn_dgl.data.tables.node_features import fitted_features, saved_features
from gpn_dgl.data.tables.node_ids import indexed_ids, refuse_totals_rows
from gpn_dgl.data.tables.source import NONE, USUAL_NAMES, Tables
from gpn_dgl.data.tables.table import Table
from gpn_dgl.data.topology import Topology
from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)


class _Nodes(NamedTuple):
    features: Features | None
    schema: Schema
    labels: np.ndarray
    roles: np.ndarray | None = None


def read_tables(source: Tables, saved: Schema | None = None) -> Graph:
    """With a model's `saved` schema, the features are made as they were for it, and no label is read."""
    keys, (node_source, edge_source, array) = KeyColumns(source, saved or NO_SCHEMA), source.located()
    table = keys.opened_nodes(node_source)
    ids = Cells(table, keys.required(table, "id"))
    if not len(table):
        raise GpnError(f"{table.origin} has no rows")
    index = indexed_ids(ids)
    features, schema, labels, roles = (_for_training if saved is None else _for_prediction)(
        table, ids.name, array, keys
    )

    topology, edge_columns = _topology(keys.opened_edges(edge_source, index), index, table.origin, keys)
    refuse_totals_rows(ids, topology.degrees)
    if features is None:
        log.info(f"Features: none were given, so {STRUCTURE.width} structural ones take their place")
        features = structural_features(topology, index.ids)
    schema = replace(schema, key_columns={"id": ids.name, **edge_columns}, has_header=table.has_header)
    return Graph(topology, features, labels, roles, ids=index.ids, schema=schema)


def _for_training(table: Table, id_name: str, array: Any, keys: KeyColumns) -> _Nodes:
    source, dropped = keys.source, table.all_named(keys.source.drop, "--drop")
    notes = dict.fromkeys(dropped, Note("not read: dropped")) | {id_name: Note("id")}
    labels, label_names, roles = np.full(len(table), UNLABELLED), list[Any](), None
    if label := (keys.found if source.label_column == NONE else keys.required)(table, "label"):
        if label == id_name:
            raise GpnError(f"{table.origin}: column {label!r} cannot be both the id and the label")
        is_trusted = label in table.all_named(source.keep, "--keep")
        labels, label_names, notes[label] = read_labels(Cells(table, label), source.unlabelled, is_trusted)
    if (split := keys.found(table, "split")) and split not in dropped:
        roles, notes[split] = read_roles(Cells(table, split), labels), Note("split")
    elif unused := table.find(*USUAL_NAMES["split"]):
        notes[unused] = Note("not read: the split is drawn")

    features = fitted_features(table, [name for name in table.columns if name not in notes], array, labels, source)
    log_columns(table, notes | features.notes)
    share = source.train_share or share_for_few_labels(labels)
    schema = Schema(features.columns, label_names=label_names, scaling=features.scaling, train_share=share)
    return _Nodes(features.matrix, schema, labels, roles)


def _for_prediction(table: Table, id_name: str, array: Any, keys: KeyColumns) -> _Nodes:
    others: set[str | None] = {id_name}
    if not keys.saved.is_of_tables:  # and so names no features
        others |= {table.find(*keys.names(role)) for role in ("label", "split")}
        others |= table.all_named(keys.source.drop, "--drop")
    names = [name for name in table.columns if name not in others]
    features = saved_features(table, names, array, keys.saved, keys.source)
    log_columns(table, {id_name: Note("id")} | features.notes)
    return _Nodes(features.matrix, Schema(features.columns, scaling=features.scaling), np.full(len(table), UNLABELLED))


def _topology(
    table: Table, index: IdIndex, nodes_origin: str, keys: KeyColumns
) -> tuple[Topology, dict[str, str | None]]:
    """With the names of the columns that it was read from."""
    names = {"src": keys.required(table, "src"), "dst": keys.required(table, "dst"), "weight": keys.weight(table)}
    if names["src"] == names["dst"]:
        raise GpnError(f"{table.origin}: column {names['src']!r} cannot be both ends of the edges")
    cells = {role: Cells(table, name, keys.source.decimal) for role, name in names.items() if name}
    drops = keys.source.unknown_edges == "drop"
    edges, weights = read_edges([cells["src"], cells["dst"]], cells.get("weight"), index, nodes_origin, drops)
    log_columns(table, {each.name: Note(role) for role, each in cells.items()})
    return Topology.from_edges(edges, len(index.ids), weights), names
