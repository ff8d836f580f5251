"""Reads the Planetoid files (Yang et al. 2016) of CiteSeer and PubMed, as DGL's site serves them."""

import codecs
import collections
import copyreg
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.errors import GpnError, reading

_CONTAINERS = {
    "_reconstruct": np.empty(0).__reduce__()[0],
    "encode": codecs.encode,
    "_reconstructor": vars(copyreg)["_reconstructor"],
    **{kind.__name__: kind for kind in (np.ndarray, np.dtype, sp.csr_matrix, collections.defaultdict, list, object)},
}


class _ContainerUnpickler(pickle.Unpickler):
    """The files exist only as pickles. DGL's loader would run whatever they hold; this one only builds containers."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _CONTAINERS:
            raise GpnError(f"a Planetoid file asks for {module}.{name}, which is not part of that format")
        return _CONTAINERS[name]


def read_planetoid(folder: Path, name: str) -> Graph:
    """Planetoid's own split is left out: the GPN paper draws its splits by class."""

    def locate(part: str) -> Path:
        return next(folder.rglob(f"ind.{name}.{part}"), folder / f"ind.{name}.{part}")

    def load(part: str) -> Any:
        with reading(locate(part)), locate(part).open("rb") as file:
            return _ContainerUnpickler(file, encoding="latin1").load()

    with reading(locate("test.index")):
        test_nodes = np.loadtxt(locate("test.index"), dtype=np.int64, ndmin=1)
    rows = sp.vstack([load("allx"), load("tx")]).tocoo()
    node_of_row = np.concatenate([np.arange(rows.shape[0] - len(test_nodes)), test_nodes])
    nodes = node_of_row.max() + 1  # CiteSeer skips some test ids; those nodes have no features and no label

    features = sp.csr_matrix((rows.data, (node_of_row[rows.row], rows.col)), shape=(nodes, rows.shape[1]))
    labels = np.full(nodes, UNLABELLED)
    labels[node_of_row] = np.vstack([load("ally"), load("ty")]).argmax(1)
    edges = [(node, neighbour) for node, neighbours in load("graph").items() for neighbour in neighbours]
    return Graph.from_arrays(np.array(edges).T, features, labels)
