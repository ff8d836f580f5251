"""A graph divided among workers. All share the topology; each reads only its own features."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.arrays import MANIFEST, ArrayFolder, fingerprint, row_blocks
from gpn_dgl.data.features import Features, feature_parts, is_mapped, stored_values
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.read import Data, read_source
from gpn_dgl.data.scaling import suggested_scaling
from gpn_dgl.data.topology import Topology
from gpn_dgl.files import Format, cache_folder
from gpn_dgl.memory import require_host_memory
from gpn_dgl.parallel.partition import partition, partition_report

log = logging.getLogger(__name__)

SHARDS = Format("gpn-dgl-shards", 1)
_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Shards:
    """`arrays` is a folder on disk or, for a lone worker, the graph's own arrays."""

    info: dict[str, Any]
    arrays: ArrayFolder | dict[str, np.ndarray]

    @classmethod
    def of(cls, folder: ArrayFolder) -> "Shards":
        return cls(folder.info, folder)

    @property
    def topology(self) -> Topology:
        return Topology(self.arrays["indptr"], self.arrays["indices"])

    @property
    def owner(self) -> np.ndarray:
        return self.arrays["owner"]

    @property
    def labels(self) -> np.ndarray:
        return self.arrays["labels"]

    @property
    def roles(self) -> np.ndarray | None:
        return self.arrays["roles"] if self.info["has_split"] else None

    def features(self, shard: int) -> Features:
        """The unscaled rows of the shard's nodes, in ascending node order."""
        values = self.arrays[f"shard-{shard}/values"]
        if not self.info["sparse"]:
            return values
        indices, indptr = self.arrays[f"shard-{shard}/indices"], self.arrays[f"shard-{shard}/indptr"]
        return sp.csr_matrix((values, indices, indptr), shape=(len(indptr) - 1, self.info["features"]))

    def to_graph(self) -> Graph:
        blocks = [self.features(shard) for shard in range(self.info["shards"])]
        advice = f"use as many workers as there are shards ({len(blocks)}), or prepare the original data again"
        require_host_memory(2 * sum(stored_values(block).nbytes for block in blocks), "joining the shards", advice)
        stacked = sp.vstack(blocks, "csr") if self.info["sparse"] else np.concatenate(blocks)
        features = stacked[np.argsort(np.argsort(self.owner, kind="stable"))]
        return Graph(self.topology, features, self.labels, self.roles, self.info["ogb_name"])


def write_shards(data: Data, shards: int, folder: Path) -> Shards:
    graph = read_graph(data)
    return Shards.of(ArrayFolder.write(folder, SHARDS, *_divide(graph, graph.fingerprint(), shards)))


def shards_for(data: Data, workers: int) -> Shards:
    """A prepared folder as it is, if it has a shard for each worker; else shards from the cache, or new ones."""
    prepared = _prepared(data)
    if prepared and prepared.info["shards"] == workers:
        return prepared
    graph = prepared.to_graph() if prepared else read_source(data)
    content = graph.fingerprint()
    if workers == 1 and not is_mapped(graph.features):  # a user's file could change during the run
        info, arrays = _divide(graph, content, 1, whole=True)
        return Shards(info, dict(arrays))
    path = cache_folder("shards") / fingerprint(SHARDS, content, graph.ogb_name, workers)
    return Shards.of(
        ArrayFolder.from_cache(path, SHARDS) or ArrayFolder.to_cache(path, SHARDS, *_divide(graph, content, workers))
    )


def read_graph(data: Data) -> Graph:
    """Any DATA as one validated graph: a name, a file, an OGB or prepared folder, or a `DGLGraph`."""
    prepared = _prepared(data)
    return prepared.to_graph() if prepared else read_source(data)


def _prepared(data: Data) -> Shards | None:
    if isinstance(data, str | Path) and (Path(data).expanduser() / MANIFEST).exists():
        return Shards.of(ArrayFolder.open(Path(data).expanduser(), SHARDS))
    return None


def _divide(
    graph: Graph, content: str, shards: int, whole: bool = False
) -> tuple[dict[str, Any], Iterator[tuple[str, np.ndarray]]]:
    owner = partition(graph, shards)
    report = partition_report(graph.topology, owner, shards)
    if shards > 1:
        log.info(
            f"Shards: {shards}, cutting {report['cut_edges']:,} edges ({report['cut_share']:.1%}); the largest has "
            f"{report['node_imbalance']:.2f}x the mean nodes and {report['edge_imbalance']:.2f}x the mean edges"
        )
    info = {
        "fingerprint": content,
        "topology_fingerprint": graph.topology.fingerprint,
        "ogb_name": graph.ogb_name,
        "nodes": graph.topology.nodes,
        "edges": graph.topology.edges,
        "features": graph.features.shape[1],
        "sparse": sp.issparse(graph.features),
        "suggested_scaling": suggested_scaling(graph.features),
        "has_split": graph.roles is not None,
        "shards": shards,
        "report": report,
    }

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        yield from {"indptr": graph.topology.indptr, "indices": graph.topology.indices}.items()
        yield from {"owner": owner, "labels": graph.labels}.items()
        if graph.roles is not None:
            yield "roles", graph.roles
        for shard in range(shards):
            blocks = [graph.features] if whole else _feature_blocks(graph.features, np.flatnonzero(owner == shard))
            for features in blocks:
                yield from ((f"shard-{shard}/{name}", part) for name, part in feature_parts(features).items())

    return info, arrays()


def _feature_blocks(features: Features, nodes: np.ndarray) -> Iterator[Features]:
    """Dense rows come in blocks, so that they are never held twice."""
    blocks = [slice(None)] if sp.issparse(features) else row_blocks(len(nodes), features.shape[1], _BLOCK_VALUES)
    return (features[nodes[block]] for block in blocks)
