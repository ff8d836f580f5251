"""A graph divided among workers. All share the topology; each reads only its own features."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gpn_dgl.arrays import MANIFEST, ArrayFolder
from gpn_dgl.data.features import Features, stored_values
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.ids import ids_from
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.topology import Topology
from gpn_dgl.errors import advising
from gpn_dgl.files import Format
from gpn_dgl.memory import require_host_memory

SHARDS = Format("gpn-dgl-shards", 2)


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
        return Topology.from_arrays(self.arrays)

    @property
    def ids(self) -> pa.Array | None:
        return ids_from(self.arrays)

    @property
    def schema(self) -> Schema:
        return Schema.from_dict(self.info.get("schema"))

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

    def feature_rows(self, nodes: np.ndarray) -> Features:
        """Of any nodes, whichever shards they are in."""
        owners, blocks = self.owner[nodes], []
        for shard in np.unique(owners):
            blocks.append(self.features(shard)[np.searchsorted(self._members[shard], nodes[owners == shard])])
        stacked = sp.vstack(blocks, "csr") if self.info["sparse"] else np.concatenate(blocks)
        blocks.clear()
        return stacked[np.argsort(np.argsort(owners, kind="stable"))]

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.owner, kind="stable"), np.cumsum(self.info["report"]["shard_nodes"]))

    def to_graph(self) -> Graph:
        count = self.info["shards"]
        needed = 2 * sum(stored_values(self.features(shard)).nbytes for shard in range(count))
        advice = f"use as many workers as there are shards ({count}), or prepare the original data again"
        require_host_memory(needed, "joining the shards", advice)
        features = self.feature_rows(np.arange(self.info["nodes"]))
        return Graph(self.topology, features, self.labels, self.roles, self.info["ogb_name"], self.ids, self.schema)


def is_prepared(folder: Path) -> bool:
    """An export of tables may have a manifest too."""
    return (folder / MANIFEST).exists() and any((folder / name).exists() for name in ("owner.npy", "shard-0"))


def prepared_shards(data: object) -> Shards | None:
    if isinstance(data, str | PathLike) and is_prepared(folder := Path(data).expanduser()):
        with advising(f"Delete {folder}, and prepare it again"):
            return Shards.of(ArrayFolder.open(folder, SHARDS))
    return None
