"""Reads PyTorch Geometric's `Data` objects by their attributes, without importing it."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.names import node_arrays
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.structure import STRUCTURE, structural_features
from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)


def is_pyg(data: object) -> bool:
    return not hasattr(data, "ndata") and (hasattr(data, "edge_index") or hasattr(data, "edge_stores"))


def from_pyg(data: Any, labelled: bool) -> Graph:
    if hasattr(data, "edge_types"):
        raise GpnError("the graph has several node or edge types; convert it with to_homogeneous() first")
    given = data.to_dict() if hasattr(data, "to_dict") else vars(data)
    arrays = {name.lower(): value for name, value in given.items() if value is not None}
    if "edge_index" not in arrays:
        raise GpnError(f"the graph has no edge_index; it has: {', '.join(arrays) or 'nothing'}")
    if "edge_attr" in arrays and "edge_weight" not in arrays:
        log.warning("edge_attr is not read; weights are taken from edge_weight")
    stand_in = np.zeros(data.num_nodes)
    found = node_arrays(arrays, default=stand_in, labelled=labelled)
    graph = Graph.from_arrays(arrays["edge_index"], **found, weights=arrays.get("edge_weight"))
    if found["features"] is not stand_in:
        return graph
    features = structural_features(graph.topology, pa.array(np.arange(graph.topology.nodes)))
    return replace(graph, features=features, schema=Schema([STRUCTURE]))
