"""Features for a graph that has none, from its edges alone."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gpn_dgl.data.id_index import id_hashes
from gpn_dgl.data.schema import Column
from gpn_dgl.data.topology import Topology
from gpn_dgl.memory import LARGER_HOST, require_host_memory
from gpn_dgl.threads import on_threads

_ROLES, _HASHES, _STEPS = 4, 2, 6
STRUCTURE = Column("", "structure", _ROLES + 64 * _HASHES)


def structural_features(topology: Topology, ids: pa.Array) -> np.ndarray:
    """Four numbers for a node's role, and the others for its place in the graph.

    The place is where a short walk from the node ends, as a random projection (FastRP; Chen et al. 2019). Each node's
    random signs come from its id, so the places stay as the graph grows or its rows are reordered.
    """
    require_host_memory(
        12 * STRUCTURE.width * topology.nodes + 16 * len(topology.indices), "structural features", LARGER_HOST
    )
    walk = sp.diags(1 / topology.strengths.astype(np.float32)) @ topology.adjacency()
    features = np.empty((topology.nodes, STRUCTURE.width), np.float32)

    log_degree = np.log(topology.degrees, dtype=np.float32)
    nearby = walk @ log_degree
    spread = np.sqrt(np.maximum(walk @ log_degree**2 - nearby**2, 0))
    features[:, :_ROLES] = np.stack([log_degree, nearby, spread, walk @ nearby], 1)

    def project(number: int) -> None:
        hashes = id_hashes(pa.array(id_hashes(ids))) if number else id_hashes(ids)
        signs = np.unpackbits(hashes.view(np.uint8)).reshape(-1, 64) - np.float32(0.5)
        signs *= (topology.degrees[:, None] > 1) / np.sqrt(topology.degrees[:, None], dtype=np.float32)
        for _ in range(_STEPS):
            signs = walk @ signs
        features[:, _ROLES + 64 * number :][:, :64] = signs

    on_threads(project, range(_HASHES), len(topology.indices))
    places = features[:, _ROLES:]
    places /= np.sqrt(np.einsum("ij,ij->i", places, places)).clip(min=1e-30)[:, None]
    return features
