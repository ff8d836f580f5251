"""Assigns nodes to shards: few edges cut, and the same work for every worker."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpn_dgl.allocator import zeroed_allocations
from gpn_dgl.arrays import row_blocks
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.topology import Topology
from gpn_dgl.parallel.streaming_partition import streaming_partition

# METIS takes 2 s and 0.2 GiB for each million edges. Beyond this, it saves less traffic than that costs.
METIS_MOST_EDGES = 2_000_000
_MOST_IMBALANCE = 1.05
_BLOCK_ENTRIES = 1 << 20


def partition(graph: Graph, shards: int) -> np.ndarray:
    """Each node's shard. No shard is empty unless there are fewer nodes than shards."""
    topology = graph.topology
    owner = np.zeros(topology.nodes, np.int16)
    if shards > 1 and topology.edges and topology.nodes >= 2 * shards:  # METIS dies on one part
        owner[:] = (
            metis_partition(graph, shards)
            if topology.edges <= METIS_MOST_EDGES
            else streaming_partition(topology, shards)
        )
    return _evened_out(owner, shards)


def metis_partition(graph: Graph, shards: int) -> np.ndarray:
    """Balances nodes, which set the work of the encoder and the flows, and edges, which set that of diffusion."""
    import dgl

    without_loops = dgl.remove_self_loop(graph.to_dgl(with_features=False))
    one_type = torch.zeros(graph.topology.nodes, dtype=torch.int64)
    # DGL's METIS reads memory that it never wrote. Only with that zeroed, and by bisection, does its cut repeat.
    with _silence(), zeroed_allocations():
        parts = dgl.metis_partition_assignment(without_loops, shards, one_type, balance_edges=True, mode="recursive")
    return parts.numpy()


def _evened_out(owner: np.ndarray, shards: int) -> np.ndarray:
    """METIS can leave a part empty, or trade nodes for edges around a hub. Nodes are nearly all the work."""
    sizes = np.bincount(owner, minlength=shards)
    if sizes.min() > 0 and sizes.max() <= _MOST_IMBALANCE * len(owner) / shards:
        return owner
    fair = len(owner) // shards + (np.arange(shards) < len(owner) % shards)
    by_shard = np.argsort(owner, kind="stable")
    place_in_shard = np.arange(len(owner)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    surplus = by_shard[place_in_shard >= np.repeat(fair, sizes)]
    owner[surplus] = np.repeat(np.arange(shards), np.maximum(fair - sizes, 0))
    return owner


@contextmanager
def _silence() -> Iterator[None]:
    """METIS and DGL print timings, from C++ and from Python."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with Path(os.devnull).open("w") as sink, redirect_stdout(io.StringIO()):
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _cut_edges(topology: Topology, owner: np.ndarray) -> int:
    cut_ends = 0
    for block in row_blocks(topology.nodes, len(topology.indices) // topology.nodes, _BLOCK_ENTRIES):
        neighbours = topology.indices[topology.indptr[block.start] : topology.indptr[block.stop]]
        cut_ends += int(np.count_nonzero(np.repeat(owner[block], topology.degrees[block]) != owner[neighbours]))
    return cut_ends // 2


def partition_report(topology: Topology, owner: np.ndarray, shards: int) -> dict[str, Any]:
    """An imbalance is the largest shard over the mean one."""
    nodes = np.bincount(owner, minlength=shards)
    ends = np.bincount(owner, topology.degrees, minlength=shards).astype(np.int64)
    cut = 0 if shards == 1 else _cut_edges(topology, owner)
    return {
        "cut_edges": cut,
        "cut_share": cut / max(1, topology.edges),
        "node_imbalance": float(nodes.max() / nodes.mean()),
        "edge_imbalance": float(ends.max() / ends.mean()),
        "shard_nodes": nodes.tolist(),
        "shard_edges": ends.tolist(),
    }
