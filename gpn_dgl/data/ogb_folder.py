"""Reads an OGB node-property folder, in its CSV or its binary form."""

import csv
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.npz import NpzArrays
from gpn_dgl.errors import GpnError, reading


@cache
def ogb_catalogue() -> dict[str, dict[str, str]]:
    """OGB's own description of each `ogbn-*` graph. Importing the package for it would take seconds."""
    table = Path(str(distribution("ogb").locate_file("ogb/nodeproppred/master.csv")))
    header, *rows = csv.reader(table.read_text(encoding="utf-8").splitlines())
    return {name: {row[0]: row[column] for row in rows} for column, name in enumerate(header) if column}


def read_ogb_folder(folder: Path, labelled: bool = True) -> Graph:
    raw, name = folder / "raw", _name_of(folder)
    if (raw / "triplet-type-list.csv.gz").exists():
        raise GpnError(f"{folder} holds a graph with several node types, which is not supported")
    if (raw / "data.npz").exists():
        arrays = NpzArrays(raw / "data.npz")
        edges, features = arrays.require("edge_index"), arrays.require("node_feat")
        nodes, edge_count = arrays.require("num_nodes_list"), arrays.require("num_edges_list")
        label_file = raw / "node-label.npz"
        labels = NpzArrays(label_file).require("node_label") if labelled and label_file.exists() else None
    else:
        edges, features = _table(raw / "edge.csv.gz", np.int64).T, _table(raw / "node-feat.csv.gz", np.float32)
        nodes, edge_count = (_table(raw / f"num-{kind}-list.csv.gz", np.int64).ravel() for kind in ("node", "edge"))
        label_file = raw / "node-label.csv.gz"
        labels = _table(label_file, np.float64, blank_is_missing=True) if labelled and label_file.exists() else None

    if len(nodes) != 1:
        raise GpnError(f"{folder} holds {len(nodes)} graphs; exactly one is needed")
    if (nodes[0], edge_count[0]) != (len(features), edges.size // 2):
        raise GpnError(
            f"{raw} is truncated or inconsistent: it declares {nodes[0]:,} nodes and {edge_count[0]:,} edges, "
            f"but holds {len(features):,} and {edges.size // 2:,}"
        )
    split = _split(folder, name) if labelled else {}
    return replace(Graph.from_arrays(edges, features, labels, **split), ogb_name=name)


def _name_of(folder: Path) -> str | None:
    spelling = folder.resolve().name.lower().replace("_", "-")
    for name, entry in ogb_catalogue().items():
        if spelling in (name.lower(), entry["download_name"].lower()) and entry["eval metric"] == "acc":
            return name
    return None


def _split(folder: Path, name: str | None) -> dict[str, np.ndarray]:
    splits = sorted(path for path in folder.glob("split/[!.]*") if path.is_dir())
    if name and (official := folder / "split" / ogb_catalogue()[name]["split"]) in splits:
        splits = [official]
    if len(splits) > 1:
        raise GpnError(f"{folder / 'split'} holds several splits ({', '.join(path.name for path in splits)}); keep one")
    if not splits and not (folder / "split").exists():
        return {}
    place = splits[0] if splits else folder / "split"
    return {role: _table(place / f"{role}.csv.gz", np.int64).ravel() for role in ("train", "valid", "test")}


def _table(path: Path, dtype: type, blank_is_missing: bool = False) -> np.ndarray:
    import pandas as pd

    with reading(path):
        try:
            return pd.read_csv(path, header=None, dtype=dtype, skip_blank_lines=not blank_is_missing).to_numpy()
        except pd.errors.EmptyDataError:
            return np.empty((0, 0), dtype)
