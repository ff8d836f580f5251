"""Divides a graph into shards and writes them, to a folder of the user's or to the cache."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.arrays import fingerprint, row_blocks
from gpn_dgl.cache import cache_folder
from gpn_dgl.data.features import Features, feature_parts, is_mapped
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.ids import id_parts
from gpn_dgl.data.read import Data, read_graph
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.shards import SHARDS, Shards, is_prepared, prepared_shards
from gpn_dgl.drafts import Draft, cache_entry, drafting
from gpn_dgl.errors import GpnError
from gpn_dgl.files import require_vacant
from gpn_dgl.parallel.partition import partition, partition_report

log = logging.getLogger(__name__)

_BLOCK_VALUES = 1 << 20


def write_shards(data: Data, shards: int, folder: Path) -> Shards:
    """Goes on with what an interrupted call began, and keeps a folder that already holds these very shards."""
    if not is_prepared(folder):
        require_vacant(folder)
    graph = read_graph(data)
    content = graph.fingerprint()
    with drafting(folder, fingerprint(SHARDS, content, graph.ogb_name, shards)) as draft:
        if not (there := prepared_shards(folder)):
            return _written(draft, graph, content, shards)
    if (there.info["fingerprint"], there.info["shards"]) != (content, shards):
        held = "other data" if there.info["fingerprint"] != content else f"{there.info['shards']} shard(s)"
        raise GpnError(f"{folder} already exists and holds {held}; choose another place")
    return there


def shards_for(data: Data, workers: int, saved: Schema | None = None) -> Shards:
    """A prepared folder as it is, if it has a shard for each worker; else shards from the cache, or new ones."""
    prepared = prepared_shards(data)
    if prepared and prepared.info["shards"] == workers:
        return prepared
    graph = prepared.to_graph() if prepared else read_graph(data, saved)
    content = graph.fingerprint()
    if workers == 1 and not is_mapped(graph.features):  # a user's file could change during the run
        owner = partition(graph, 1)
        return Shards(_manifest(graph, content, owner, 1), _common(graph, owner) | _of_shard(0, graph.features))
    with cache_entry(cache_folder("shards") / fingerprint(SHARDS, content, graph.ogb_name, workers), SHARDS) as entry:
        return _written(entry, graph, content, workers) if isinstance(entry, Draft) else Shards.of(entry)


def _written(draft: Draft, graph: Graph, content: str, shards: int) -> Shards:
    if "owner" in draft:
        log.info("Shards: going on with those that were begun")
    else:
        owner = partition(graph, shards)
        draft.info = _manifest(graph, content, owner, shards)
        draft.add(_common(graph, owner))
    features, owner = graph.features, draft["owner"]
    for shard in range(shards):
        nodes, values = np.flatnonzero(owner == shard), f"shard-{shard}/values"
        if not sp.issparse(features):
            nodes = nodes[draft.rows(values) :]
            for block in row_blocks(len(nodes), features.shape[1], _BLOCK_VALUES):  # so that none are held twice
                draft.add(_of_shard(shard, features[nodes[block]]))
        elif values not in draft:
            draft.add(_of_shard(shard, features[nodes]))
    return Shards.of(draft.finish(SHARDS))


def _common(graph: Graph, owner: np.ndarray) -> dict[str, np.ndarray]:
    arrays = graph.topology.arrays | id_parts(graph.ids) | {"owner": owner, "labels": graph.labels}
    return arrays if graph.roles is None else arrays | {"roles": graph.roles}


def _of_shard(shard: int, features: Features) -> dict[str, np.ndarray]:
    return {f"shard-{shard}/{name}": part for name, part in feature_parts(features).items()}


def _manifest(graph: Graph, content: str, owner: np.ndarray, shards: int) -> dict[str, Any]:
    report = partition_report(graph.topology, owner, shards)
    if shards > 1:
        log.info(
            f"Shards: {shards}, cutting {report['cut_edges']:,} edges ({report['cut_share']:.1%}); the largest has "
            f"{report['node_imbalance']:.2f}x the mean nodes and {report['edge_imbalance']:.2f}x the mean edges"
        )
    return {
        "fingerprint": content,
        "topology_fingerprint": graph.topology.fingerprint,
        "ogb_name": graph.ogb_name,
        "nodes": graph.topology.nodes,
        "edges": graph.topology.edges,
        "features": graph.features.shape[1],
        "sparse": sp.issparse(graph.features),
        "suggested_scaling": graph.suggested_scaling,
        "has_split": graph.roles is not None,
        "shards": shards,
        "report": report,
        "schema": graph.schema.to_dict(),
    }
