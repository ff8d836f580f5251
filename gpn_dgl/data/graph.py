"""The validated graph that every reader returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from gpn_dgl.arrays import fingerprint
from gpn_dgl.data.features import Features, as_array, dense, feature_parts, validated_features
from gpn_dgl.data.ids import id_parts, validated_labels
from gpn_dgl.data.scaling import suggested_scaling
from gpn_dgl.data.schema import NO_SCHEMA, Schema
from gpn_dgl.data.split import Role, given_split
from gpn_dgl.data.topology import Topology

if TYPE_CHECKING:
    from dgl import DGLGraph


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph that has passed every check. Build one with `from_arrays` or `gpn_dgl.read_graph`.

    Features stand beside the `DGLGraph` and not in it, because DGL's node data cannot be sparse.
    """

    topology: Topology
    features: Features
    labels: np.ndarray
    roles: np.ndarray | None = None
    ogb_name: str | None = None
    ids: pa.Array | None = None  # from a table; else a node is known by its number
    schema: Schema = NO_SCHEMA

    @classmethod
    def from_arrays(
        cls,
        edges: Any,
        features: Any,
        labels: Any = None,
        train: Any = None,
        valid: Any = None,
        test: Any = None,
        weights: Any = None,
    ) -> "Graph":
        """Validates arrays or tensors. Features may be a SciPy matrix; the three sets, node numbers or masks.

        >>> graph = Graph.from_arrays([[0, 1, 1], [1, 0, 1]], features=np.eye(3), labels=[0, 1, np.nan])
        >>> graph.topology.edges, graph.labels.tolist()
        (1, [0, 1, -1])
        """
        given = (None if part is None else as_array(part) for part in (edges, labels, train, valid, test, weights))
        edges, labels, train, valid, test, weights = given
        features = validated_features(features)
        nodes = features.shape[0]
        labels = validated_labels(labels, nodes)
        roles = given_split({Role.TRAIN: train, Role.VALID: valid, Role.TEST: test}, labels)
        return cls(Topology.from_edges(edges, nodes, weights), features, labels, roles)

    def fingerprint(self) -> str:
        """Computed on each call: users change features in place, to add noise for instance."""
        parts = feature_parts(self.features).values()
        named = [*id_parts(self.ids).values(), self.schema.to_dict()] if self.schema.is_of_tables else []
        return fingerprint(self.topology.fingerprint, self.features.shape, *parts, self.labels, self.roles, *named)

    @property
    def suggested_scaling(self) -> str:
        return self.schema.scaling or suggested_scaling(self.features)

    def feature_rows(self, nodes: np.ndarray) -> Features:
        return self.features[nodes]

    def to_dgl(self, with_features: bool = True) -> "DGLGraph":
        """The validated edges, in both directions and with self-loops, with a dense `feat`, `label` and masks."""
        import dgl

        indptr, indices = (torch.from_numpy(part).long() for part in (self.topology.indptr, self.topology.indices))
        graph = dgl.graph(("csr", (indptr, indices, [])), num_nodes=self.topology.nodes, idtype=torch.int64)
        if self.topology.weights is not None:
            graph.edata["weight"] = torch.from_numpy(self.topology.weights)
        if with_features:
            graph.ndata["feat"] = torch.from_numpy(dense(self.features))
        graph.ndata["label"] = torch.from_numpy(self.labels)
        if self.roles is not None:
            for name, role in (("train_mask", Role.TRAIN), ("val_mask", Role.VALID), ("test_mask", Role.TEST)):
                graph.ndata[name] = torch.from_numpy(self.roles == role)
        return graph
