"""Scores every node, block by block, and lays the scores out as tables."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute
import torch
from torch import Tensor

from gpn_dgl.arrays import row_blocks
from gpn_dgl.errors import GpnError
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.ppr.operator import own_rows
from gpn_dgl.training.share import Share
from gpn_dgl.training.sources import OwnCounts


@dataclass(frozen=True, eq=False)
class Scores:
    """For a block of consecutive nodes, on the leader; empty on the other workers."""

    nodes: slice
    posterior: Dirichlet
    own_counts: Tensor
    seconds: float  # of computing, without gathering

    def table(self, classes: np.ndarray, ids: pa.Array | None) -> pa.Table:
        shown = pa.array(np.arange(self.nodes.start, self.nodes.stop)) if ids is None else ids[self.nodes]
        return prediction_table(shown, self.posterior, self.own_counts, classes)


def prediction_table(ids: pa.Array, posterior: Dirichlet, own_counts: Tensor, classes: np.ndarray) -> pa.Table:
    by_class, epistemic = posterior.probabilities.T.contiguous().numpy(), posterior.epistemic.numpy()
    if len(bad := np.flatnonzero(~np.isfinite(epistemic))):
        raise GpnError(f"the model gives node {ids[bad[0]].as_py()!r} evidence that is not finite")
    columns = {
        "node_id": ids,
        "prediction": pa.array(classes).take(posterior.counts.argmax(1).numpy()),
        "confidence": by_class.max(0),
        "aleatoric": posterior.aleatoric.numpy(),
        "epistemic": epistemic,
        "epistemic_features": Dirichlet(own_counts).epistemic.numpy(),
        "evidence": -epistemic,
    }
    return pa.table(columns | {f"p_{label}": column for label, column in zip(classes, by_class, strict=True)})


def with_sets(table: pa.Table, classes: np.ndarray, thresholds: list[float]) -> pa.Table:
    """Adds each node's prediction set: the labels as text, and their number."""
    members = np.stack([table[f"p_{label}"].to_numpy() for label in classes], 1) >= thresholds
    sizes = members.sum(1, np.int32)
    labels = pa.array(classes.astype(str)).take(members.nonzero()[1])
    between = "|" if classes.dtype == object else " "  # labels that are text may hold spaces
    sets = pyarrow.compute.binary_join(pa.ListArray.from_arrays(np.r_[0, sizes.cumsum()], labels), between)
    return table.append_column("prediction_set", sets).append_column("set_size", [sizes])


@torch.no_grad()
def scored_blocks(share: Share, encoded: OwnCounts | None = None) -> Iterator[Scores]:
    """All nodes in input order."""
    placement, group = share.placement, share.placement.group
    own_counts, seconds = encoded or OwnCounts.of(share)
    start = time.perf_counter() - seconds
    blocks = row_blocks(len(placement.owner), 1, share.sizes.block_rows)
    for block, counts in zip(blocks, share.ppr.operator.in_blocks(own_counts, blocks, placement), strict=True):
        own = own_rows(placement, block)
        counts = share.model.posterior(counts, own_counts[own]).counts
        group.synchronize()
        seconds = time.perf_counter() - start
        results = (values.cpu().numpy() for values in (counts, own_counts[own]))
        counts, own_in_order = map(torch.from_numpy, group.collect(placement.nodes[own], *results))
        yield Scores(block, Dirichlet(counts), own_in_order, seconds)
        start = time.perf_counter()
