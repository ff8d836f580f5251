"""Generated graphs with the sizes, degree skew and homophily of OGB's, and parts of a user's graph."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyarrow import csv

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.topology import Topology
from gpn_dgl.errors import GpnError
from gpn_dgl.files import atomic
from gpn_dgl.memory import require_host_memory


class Shape(NamedTuple):
    nodes: int
    edges: int
    features: int
    classes: int
    train_share: float
    valid_share: float
    popularity_decay: float = 0.72  # of Zipf's law for the edges' targets
    isolated_share: float = 0.0
    words: int = 0  # drawn for each node, if features are counts of words


SHAPES = {
    "arxiv-like": Shape(169_343, 1_166_243, 128, 40, 0.537, 0.176),
    "products-like": Shape(2_449_029, 61_859_140, 100, 47, 0.08, 0.016),
    "accounts-like": Shape(1_000_000, 10_000_000, 8, 5, 0.005, 0.005),
    "huge-hubs": Shape(200_000, 2_000_000, 64, 10, 0.1, 0.1, popularity_decay=1.4),
    "many-isolated": Shape(500_000, 1_000_000, 32, 8, 0.05, 0.05, isolated_share=0.8),
    "many-classes": Shape(200_000, 2_900_000, 128, 172, 0.1, 0.05),
    "wide-sparse": Shape(100_000, 1_000_000, 200_000, 20, 0.05, 0.05, words=60),
}
_FEWEST_NODES = 100
_COMMUNITY = 200  # nodes in a tightly knit group of one class
_EDGE_KINDS = (0.40, 0.23, 0.37)  # within the community, within the class, anywhere
_TOPICAL_SHARE = 0.15  # of a node's words
_BYTES_PER_EDGE, _BYTES_PER_FEATURE = 100, 12


def write_generated(name: str, scale: float, seed: int, path: Path) -> None:
    """Features are drawn for each class, so accuracy on these graphs compares with no published figure.

    A `path` without a suffix becomes a folder of tables.
    """
    shape, rng = SHAPES[name], np.random.default_rng(seed)
    nodes, edges = int(shape.nodes * scale), int(shape.edges * scale)
    if nodes < _FEWEST_NODES:
        raise GpnError(f"{name} at scale {scale:g} has {nodes} nodes; the least is {_FEWEST_NODES}")
    if shape.words and not path.suffix:
        raise GpnError(f"{name} has too many features for a table; write it to an .npz file")
    needed = _BYTES_PER_EDGE * edges + _BYTES_PER_FEATURE * nodes * (4 * shape.words or shape.features)
    require_host_memory(needed, f"generating {name} at scale {scale:g}", "choose a smaller scale")

    class_sizes = 1 / np.arange(2, shape.classes + 2)
    sorted_labels = np.sort(rng.choice(shape.classes, nodes, p=class_sizes / class_sizes.sum()))
    linked = sample_of(np.arange(nodes), round((1 - shape.isolated_share) * nodes), seed)
    ends = linked[_edges(sorted_labels[linked], edges, shape.popularity_decay, rng)]
    new_id = rng.permutation(nodes)  # ids carry no locality, as in OGB
    labels = sorted_labels[np.argsort(new_id)]
    cuts = [int(shape.train_share * nodes), int((shape.train_share + shape.valid_share) * nodes)]
    train, valid, test = map(np.sort, np.split(rng.permutation(nodes), cuts))
    arrays = {"edge_index": new_id[ends], **(_words if shape.words else _gaussian)(shape, labels, rng), "y": labels}
    arrays |= {"train_idx": train, "valid_idx": valid, "test_idx": test}
    with atomic(path) as partial:
        if not path.suffix:
            _write_tables(arrays, partial)
            return
        with partial.open("wb") as file:
            np.savez(file, **arrays)


def _gaussian(shape: Shape, labels: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    centres = 0.2 * rng.standard_normal((shape.classes, shape.features), np.float32)
    return {"x": 0.12 * (centres[labels] + rng.standard_normal((len(labels), shape.features), np.float32))}


def _words(shape: Shape, labels: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """By Zipf's law, from the common vocabulary or from the class's rotation of it."""
    rows = np.repeat(np.arange(len(labels)), shape.words)
    ranks = (shape.features ** rng.random(len(rows))).astype(np.int64)
    starts = rng.integers(shape.features, size=shape.classes)[labels[rows]] * (rng.random(len(rows)) < _TOPICAL_SHARE)
    columns = rng.permutation(shape.features)[(ranks + starts) % shape.features]
    counts = sp.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (len(labels), shape.features))
    return {f"attr_{part}": getattr(counts, part) for part in ("data", "indices", "indptr", "shape")}


def _write_tables(arrays: dict[str, Any], folder: Path) -> None:
    nodes, split = len(arrays["y"]), np.empty(len(arrays["y"]), object)
    for role in ("train", "valid", "test"):
        split[arrays[f"{role}_idx"]] = role
    ids = pa.array([f"node-{number}" for number in range(nodes)])
    features = {f"x{place}": column for place, column in enumerate(arrays["x"].T)}
    tables = {
        "nodes": {"id": ids, "label": arrays["y"], "split": split, **features},
        "edges": dict(zip(["src", "dst"], map(ids.take, arrays["edge_index"]), strict=True)),
    }
    folder.mkdir()
    for name, columns in tables.items():
        csv.write_csv(pa.table(columns), folder / f"{name}.csv", csv.WriteOptions(quoting_style="none"))


def _edges(sorted_labels: np.ndarray, count: int, decay: float, rng: np.random.Generator) -> np.ndarray:
    """Every node links out at least once. An edge's other end is drawn by popularity from a range of nodes."""
    nodes = len(sorted_labels)
    popularity = np.append(0, np.cumsum(rng.permutation(np.arange(1.0, nodes + 1) ** -decay)))
    source = rng.permutation(np.concatenate([np.arange(nodes), rng.integers(nodes, size=count - nodes)]))
    kind = rng.choice(len(_EDGE_KINDS), count, p=_EDGE_KINDS)
    first, end = (np.searchsorted(sorted_labels, sorted_labels, side)[source] for side in ("left", "right"))
    community = first + (source - first) // _COMMUNITY * _COMMUNITY
    low = np.choose(kind, [community, first, 0])
    high = np.choose(kind, [np.minimum(community + _COMMUNITY, end), end, nodes])
    target = np.searchsorted(popularity, rng.uniform(popularity[low], popularity[high]), side="right") - 1
    return np.stack([source, np.minimum(target, nodes - 1)])


def subgraph(graph: Graph, nodes: np.ndarray) -> Graph:
    """These nodes, and the edges among them."""
    among = graph.topology.adjacency()[nodes][:, nodes].tocoo()
    topology = Topology.from_edges(
        [among.row, among.col], len(nodes), None if graph.topology.weights is None else among.data
    )
    roles = None if graph.roles is None else graph.roles[nodes]
    return Graph(topology, graph.features[nodes], graph.labels[nodes], roles, schema=graph.schema)
