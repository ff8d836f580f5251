"""Noise for feature rows, and shifts of the edges."""

import numpy as np

from gpn_dgl.data.topology import Topology

NOISES = ("bernoulli", "normal")
EDGE_SHIFTS = ("random", "dice")
_MOST_ROUNDS = 100  # of drawing new edges, for a graph so dense that few are left


def noise_rows(kind: str, rows: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Bernoulli(0.5) scaled to sum 1, or N(0, 1)."""
    if kind == "normal":
        return rng.standard_normal((rows, width), np.float32)
    bits = rng.integers(2, size=(rows, width), dtype=bool).astype(np.float32)
    bits /= bits.sum(1, keepdims=True).clip(min=1)
    return bits


def shifted(topology: Topology, labels: np.ndarray, kind: str, share: float, rng: np.random.Generator) -> Topology:
    """Replaces that share of all edges by as many new ones.

    `random` takes any and adds any. `dice` takes edges within a class, while they last, and adds between classes.
    The new edges take the weights of the old.
    """
    nodes = topology.nodes
    edges = np.stack([np.repeat(np.arange(nodes), topology.degrees), topology.indices])
    once = edges[0] < edges[1]
    edges = edges[:, once]
    within_a_class = (labels[edges[0]] == labels[edges[1]]) & (labels[edges[0]] >= 0)
    candidates = np.flatnonzero(within_a_class) if kind == "dice" else np.arange(topology.edges)
    dropped = rng.permutation(candidates)[: round(share * topology.edges)]

    ends = np.flatnonzero(labels >= 0) if kind == "dice" else np.arange(nodes)
    taken, added = edges[0] * nodes + edges[1], np.empty(0, np.int64)
    for _ in range(_MOST_ROUNDS):
        if len(added) >= len(dropped):
            break
        low, high = np.sort(rng.choice(ends, (2, 2 * len(dropped))), axis=0)
        allowed = labels[low] != labels[high] if kind == "dice" else low != high
        added = np.union1d(added, np.setdiff1d((low * nodes + high)[allowed], taken))
    added = rng.permutation(added)[: len(dropped)]
    edges[:, dropped[: len(added)]] = np.divmod(added, nodes)
    return Topology.from_edges(edges, nodes, None if topology.weights is None else topology.weights[once])
