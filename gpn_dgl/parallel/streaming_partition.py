"""A cheap partition: linear deterministic greedy (Stanton and Kliot 2012), restreamed (Nishimura and Ugander 2013).

Each node in turn joins the shard that holds most of its neighbours, weighted by the room that the shard has left.
Later passes see the earlier passes' choices. It reads the edges in order and needs two bytes a node.
"""

import numpy as np
from numpy import ndarray

from gpn_dgl.data.topology import Topology
from gpn_dgl.jit import compiled

_PASSES = 20
_UNPLACED = -1


def streaming_partition(topology: Topology, shards: int) -> ndarray:
    owner = np.full(topology.nodes, _UNPLACED, np.int16)
    for _ in range(_PASSES):
        _one_pass(topology.indptr, topology.indices, owner, shards)
    return owner


@compiled()
def _one_pass(indptr: ndarray, indices: ndarray, owner: ndarray, shards: int) -> None:
    room = np.full(shards, -(-len(owner) // shards))
    neighbours = np.zeros(shards + 1, np.int64)  # the last counts the unplaced
    for node in range(len(owner)):
        owner[node] = _UNPLACED  # or its self-loop would hold it back
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            neighbours[owner[np.uint32(neighbour)]] += 1
        best, best_score = 0, -1.0
        for shard in range(shards):
            score = (neighbours[shard] + 1e-6) * room[shard]  # without neighbours, the emptiest shard
            neighbours[shard] = 0
            if score > best_score:
                best, best_score = shard, score
        owner[node] = best
        room[best] -= 1
