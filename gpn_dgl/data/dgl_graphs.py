"""Reads `DGLGraph`s, in memory or from a file that `dgl.save_graphs` wrote."""

from pathlib import Path

import dgl
import torch

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.names import node_arrays, note_unread_weights
from gpn_dgl.errors import GpnError


def from_dgl(graph: dgl.DGLGraph, labelled: bool = True) -> Graph:
    if not graph.is_homogeneous:
        raise GpnError("the graph has several node or edge types; convert it with dgl.to_homogeneous first")
    found = node_arrays({name.lower(): values for name, values in graph.ndata.items()}, labelled=labelled)
    note_unread_weights(graph.edata)
    return Graph.from_arrays(torch.stack(graph.edges()), **found)


def read_dgl_file(path: Path, labelled: bool) -> Graph:
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except (dgl.DGLError, UnicodeError) as error:  # its message is a C++ stack trace
        raise GpnError(f"cannot read {path}: it is truncated, damaged or not from dgl.save_graphs") from error
    if len(graphs) != 1:
        raise GpnError(f"{path} holds {len(graphs)} graphs; exactly one is needed")
    return from_dgl(graphs[0], labelled)
