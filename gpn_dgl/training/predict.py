"""Scores every node, and lays the scores out as a table."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from gpn_dgl.errors import GpnError
from gpn_dgl.kernels.sparse import SparseMatrix
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.training.share import Share

_BLOCK_ROWS = 32_768
_BLOCK_VALUES = 1 << 25


@dataclass(frozen=True, eq=False)
class Scores:
    """For all nodes, in input order, on the leader; empty on the other workers."""

    posterior: Dirichlet
    epistemic_features: np.ndarray
    seconds: float

    def table(self, classes: np.ndarray) -> pa.Table:
        posterior = self.posterior
        probabilities, epistemic = posterior.probabilities.numpy(), posterior.epistemic.numpy()
        if len(bad := np.flatnonzero(~np.isfinite(epistemic))):
            raise GpnError(f"the model gives node {bad[0]} evidence that is not finite")
        columns = {
            "node_id": np.arange(len(probabilities)),
            "prediction": classes[posterior.counts.argmax(1).numpy()],
            "confidence": probabilities.max(1),
            "aleatoric": posterior.aleatoric.numpy(),
            "epistemic": epistemic,
            "epistemic_features": self.epistemic_features,
            "evidence": -epistemic,
        }
        return pa.table(columns | {f"p_{label}": probabilities[:, index] for index, label in enumerate(classes)})


@torch.no_grad()
def score(share: Share) -> Scores:
    """Always in float32, so that a saved model gives the same answers on any hardware."""
    placement, network = share.placement, share.model.network.eval()
    group, nodes = placement.group, placement.nodes
    diffusion = share.operator.diffusion(np.arange(len(placement.owner)), placement)
    sources = torch.from_numpy(np.searchsorted(nodes, diffusion.sources)).to(group.device)
    sample = share.inputs(slice(1))
    network.feature_counts(sample)  # compiles
    rows = _BLOCK_ROWS if isinstance(sample, SparseMatrix) else min(_BLOCK_ROWS, 1 + _BLOCK_VALUES // network.features)

    start = time.perf_counter()
    blocks = (slice(first, first + rows) for first in range(0, max(1, len(nodes)), rows))
    own_counts = torch.cat([network.feature_counts(share.inputs(block)) for block in blocks])
    counts = diffusion(own_counts if len(sources) == len(nodes) else own_counts[sources])
    group.synchronize()
    seconds = time.perf_counter() - start

    own_results = counts, Dirichlet(own_counts).epistemic
    counts_in_order, epistemic_features = group.collect(nodes, *(values.cpu().numpy() for values in own_results))
    return Scores(Dirichlet(torch.from_numpy(counts_in_order)), epistemic_features, seconds)
