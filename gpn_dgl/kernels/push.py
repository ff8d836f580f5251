"""Rows of personalized PageRank by forward push (Andersen, Chung and Lang 2006), cut to their largest entries.

Each node holds a residual r, which starts as 1 at the source. While r[u] ≥ tolerance·degree(u), u is pushed: it
settles the share `teleport` of r[u] and spreads the rest evenly over its neighbours. Two things go beyond that:

- At the end, every node settles that share of what it still holds. The estimate stays below the truth and gets
  closer to it, and a hub, which is rarely pushed, appears in its neighbours' rows.
- A hub gets a finer tolerance as a source. Otherwise its neighbours would never receive enough to be pushed.
"""

from typing import NamedTuple

import numpy as np
import torch

from gpn_dgl.data.topology import Topology
from gpn_dgl.kernels.backend import kernels_for

_HUB_RESOLUTION = 16  # a source's tolerance is at most 1 / (this times its degree)


class PushRows(NamedTuple):
    """For each source: its largest entries, padded with weight 0, and the mass that was never settled.

    An entry for node v is below the truth by at most epsilon·degree(v). The whole row, before it is cut,
    is below the truth by exactly `unsettled`.
    """

    nodes: np.ndarray
    weights: np.ndarray
    unsettled: np.ndarray


def push(
    topology: Topology, sources: np.ndarray, teleport: float, epsilon: float, top_k: int, device: torch.device
) -> PushRows:
    """A row depends only on its source: not on the other sources, nor on the number of threads."""
    tolerances = np.minimum(epsilon, 1 / (_HUB_RESOLUTION * topology.degrees[sources])).astype(np.float32)
    inputs = (
        topology.indptr,
        topology.indices,
        topology.degrees.astype(np.float32),
        sources.astype(np.int32),
        tolerances,
    )
    shape = len(sources), top_k
    outputs = (
        torch.zeros(shape, dtype=torch.int32, device=device),
        torch.zeros(shape, dtype=torch.float32, device=device),
        torch.zeros(len(sources), dtype=torch.float32, device=device),
    )
    if len(sources):
        with kernels_for("push", device) as kernels:
            kernels.push(*(torch.from_numpy(array).to(device) for array in inputs), teleport, *outputs)
    return PushRows(*(output.cpu().numpy() for output in outputs))
