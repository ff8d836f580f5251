"""Rows of personalized PageRank by forward push (Andersen, Chung and Lang 2006), cut to their largest entries.

Each node holds a residual r, which starts as 1 at the source. While r[u] ≥ tolerance·degree(u), u is pushed: it
settles the share `teleport` of r[u] and spreads the rest evenly over its neighbours. Two things go beyond that:

- At the end, every node settles that share of what it still holds. The estimate stays below the truth and gets
  closer to it, and a hub, which is rarely pushed, appears in its neighbours' rows.
- A hub gets a finer tolerance as a source. Otherwise its neighbours would never receive enough to be pushed.

With weights, the rest is spread in proportion to them. A self-loop weighs its node's mean, so its share stays the same.
The test for a push still counts edges, which bounds the work however the weights are scaled.

Residuals live in a hash table whose size follows from the tolerance, so a row costs the same in a graph of any size.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.data.topology import Topology
from gpn_dgl.kernels.backend import kernels_for
from gpn_dgl.kernels.formulas import OUTGROWN, SLOT_MULTIPLIER

_HUB_RESOLUTION = 16  # a source's tolerance is at most 1 / (this times its degree)
_SLOTS_TIMES_EPSILON = 3  # a row reaches about 0.2/epsilon nodes, and collisions are costly
_LARGEST_FIRST_TABLE = 1 << 20
_GROWTH = 4
_LEAST_RELATIVE_WEIGHT = 1e-12  # a residual that rounded to zero would mark its slot as free


class PushRows(NamedTuple):
    """For each source: its largest entries, padded with weight 0, and the mass that was never settled.

    Without edge weights, an entry for node v is below the truth by at most epsilon·degree(v). The whole row, before
    it is cut, is always below the truth by exactly `unsettled`.
    """

    nodes: np.ndarray
    weights: np.ndarray
    unsettled: np.ndarray


class Table(NamedTuple):
    """A node's first slot is the 32-bit product of its id and `multiplier`, shifted right by `shift`."""

    slots: int
    capacity: int
    multiplier: int
    shift: int

    @classmethod
    def of(cls, wanted: float, nodes: int) -> "Table":
        bits = math.ceil(math.log2(wanted))
        if 2**bits >= nodes:  # a slot for each node, and a capacity that no push can exceed
            return cls(nodes, nodes, 1, 0)
        return cls(2**bits, 2**bits // 2, SLOT_MULTIPLIER, 32 - bits)


def _relative_weights(topology: Topology) -> np.ndarray:
    """Each edge's weight over the mean of its row."""
    relative = np.repeat((topology.strengths / topology.degrees).astype(np.float32), topology.degrees)
    return np.divide(topology.arrays["weights"], relative, out=relative).clip(min=_LEAST_RELATIVE_WEIGHT, out=relative)


class ForwardPush:
    """A row depends only on its source: not on the other sources, nor on the number of threads."""

    def __init__(self, topology: Topology, teleport: float, epsilon: float, top_k: int, device: torch.device) -> None:
        self._degrees, self._teleport, self._epsilon, self._top_k = topology.degrees, teleport, epsilon, top_k
        # Beside each edge, its end's degree costs no cache miss. Capping it only makes a huge hub push sooner.
        capped = self._degrees.clip(max=np.iinfo(np.int16).max).astype(np.int16)
        self._on_host = [*map(torch.from_numpy, (topology.indptr, topology.indices, capped[topology.indices]))]
        if topology.weights is not None:
            self._on_host.append(torch.from_numpy(_relative_weights(topology)))
        self._on_device = [part.to(device) for part in self._on_host]
        self._first_slots = min(_SLOTS_TIMES_EPSILON / epsilon, _LARGEST_FIRST_TABLE)

    def compile(self) -> None:
        """So that the first rows can be timed."""
        for graph in (self._on_device, self._on_host):
            self._attempt(graph, np.arange(1), self._first_slots)

    def __call__(self, sources: np.ndarray) -> PushRows:
        slots = self._first_slots
        rows = self._attempt(self._on_device, sources, slots)
        # What is left are hubs' rows. They are few and long, which suits the CPU better than a GPU.
        while len(outgrown := np.flatnonzero(rows.unsettled == OUTGROWN)):
            slots *= _GROWTH
            for whole, part in zip(rows, self._attempt(self._on_host, sources[outgrown], slots), strict=True):
                whole[outgrown] = part
        return rows

    def _attempt(self, graph: list[Tensor], sources: np.ndarray, slots: float) -> PushRows:
        device, shape = graph[0].device, (len(sources), self._top_k)
        tolerances = np.minimum(self._epsilon, 1 / (_HUB_RESOLUTION * self._degrees[sources]))
        work = torch.from_numpy(sources).to(device, torch.int32), torch.from_numpy(tolerances).to(device, torch.float32)
        outputs = (
            torch.zeros(shape, dtype=torch.int32, device=device),
            torch.zeros(shape, dtype=torch.float32, device=device),
            torch.zeros(len(sources), dtype=torch.float32, device=device),
        )
        if len(sources):
            with kernels_for("push", device) as kernels:
                kernels.push(graph, work, self._teleport, Table.of(slots, len(self._degrees)), outputs)
        return PushRows(*(output.cpu().numpy() for output in outputs))
