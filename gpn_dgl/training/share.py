"""One worker's share of the graph."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.data.features import Features
from gpn_dgl.data.scaling import keeps_zeros
from gpn_dgl.data.shards import Shards
from gpn_dgl.model.encoder import Inputs
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.operators import BuiltOperator, build_operator
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.sizing import Sizes


@dataclass(frozen=True, eq=False)
class Share:
    placement: ShardPlacement
    features: Features  # unscaled, a row for each of `placement.nodes`
    ppr: BuiltOperator
    model: Trained
    sizes: Sizes

    @classmethod
    def of(cls, shards: Shards, model: Trained, sizes: Sizes, kept_ppr: Path | None, group: Group) -> "Share":
        """Training and prediction both get their operator here, from the model's own settings."""
        ppr = build_operator(shards.topology, shards.info["topology_fingerprint"], model.settings, group, kept_ppr)
        model.network.to(group.device)
        if shards.info["sparse"] and keeps_zeros(model.scaling.kind):
            model.network.encoder.lay_out_for_sparse_inputs()
        return cls(ShardPlacement(group, shards.owner), shards.features(group.rank), ppr, model, sizes)

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        """The places of some of this worker's nodes among all of them."""
        return np.searchsorted(self.placement.nodes, nodes)

    def inputs(self, rows: np.ndarray | slice, dtype: torch.dtype = torch.float32) -> tuple[Inputs, Tensor | None]:
        raw = self.features[rows]
        return self.model.inputs(raw, self.model.scaling(raw), dtype)
