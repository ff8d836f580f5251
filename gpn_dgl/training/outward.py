"""Scores a few nodes by working outward from them: only the nodes that they draw on are encoded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor

from gpn_dgl.arrays import row_blocks
from gpn_dgl.data.ids import ids_from
from gpn_dgl.data.node_lists import NodeFinder
from gpn_dgl.data.read import Data, read_graph
from gpn_dgl.data.scaling import keeps_zeros
from gpn_dgl.data.shards import Shards, prepared_shards
from gpn_dgl.data.topology import Topology
from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.operators import OperatorsForRows
from gpn_dgl.training.node_record import recorded_nodes
from gpn_dgl.training.predict import prediction_table
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained

_BLOCK_VALUES = 1 << 22
_SPARSE_ROW = 256  # as a rule; at worst a block copies features that are in memory already
_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Outward:
    """A model on one graph, in one process. Only the training graph has `labels` and `roles`."""

    model: Trained
    topology: Topology
    finder: NodeFinder
    own_counts: Callable[[np.ndarray], Tensor]
    topology_id: str
    kept_ppr: Path
    labels: np.ndarray | None = None
    roles: np.ndarray | None = None

    @classmethod
    def of_run(cls, run: RunFolder, model: Trained) -> "Outward":
        if not (record := recorded_nodes(run)):
            raise GpnError(f"{run.path} does not keep its nodes' evidence; give the data as well")
        topology, counts = Topology.from_arrays(record), record["counts"]
        finder = NodeFinder(ids_from(record), topology.nodes, ". For a node that is new, give its data too")
        identity = record.info["topology_fingerprint"]

        def own_counts(nodes: np.ndarray) -> Tensor:
            return torch.from_numpy(counts[nodes])

        return cls(model, topology, finder, own_counts, identity, run.ppr, record["labels"], record["roles"])

    @classmethod
    def of_data(cls, data: Data, run: RunFolder, model: Trained) -> "Outward":
        """The model's network must be on the CPU."""
        prepared = prepared_shards(data)
        graph = prepared or read_graph(data, model.schema)
        first_row = graph.feature_rows(np.arange(1))
        model.require_features(first_row.shape[1], graph.schema)
        stays_sparse = sp.issparse(first_row) and keeps_zeros(model.scaling.kind)
        width = (_SPARSE_ROW if stays_sparse else model.network.features) + max(model.settings.hidden, default=0)

        @torch.no_grad()
        def own_counts(nodes: np.ndarray) -> Tensor:
            blocks = row_blocks(len(nodes), width, _BLOCK_VALUES)
            return torch.cat([model.own_counts(graph.feature_rows(nodes[block])) for block in blocks])

        topology = graph.topology
        identity = graph.info["topology_fingerprint"] if isinstance(graph, Shards) else topology.fingerprint
        return cls(model, topology, NodeFinder(graph.ids, topology.nodes), own_counts, identity, run.ppr)

    @cached_property
    def _operators(self) -> OperatorsForRows:
        return OperatorsForRows(self.topology, self.topology_id, self.model.settings, self.kept_ppr)

    def predictions(self, nodes: np.ndarray) -> pa.Table:
        """In the order of `nodes`."""
        rows, order = np.unique(nodes, return_inverse=True)
        diffusion = self._operators(rows).outward(rows, _CPU)
        own = self.own_counts(rows)
        posterior = self.model.posterior(diffusion(self.own_counts(diffusion.sources)), own)
        return prediction_table(self.finder.ids.take(rows), posterior, own, self.model.classes).take(order)

    def shares(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes whose own pseudo-counts make up this one's, itself among them, and the weight of each."""
        sources, weights = self._operators(np.array([node])).row(node)
        own_weight = self.model.calibration.own_weight if self.model.calibration else 0.0
        sources, places = np.unique(np.append(sources, node), return_inverse=True)
        return sources, np.bincount(places, np.append((1 - own_weight) * weights, own_weight))
