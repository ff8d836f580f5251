"""Writes one graph in each of the formats."""

import collections
import pickle

import numpy as np
import scipy.sparse as sp
import torch

import gpn_dgl  # noqa: F401  (before dgl)

ROLES = ("train", "valid", "test")


def gnn_benchmark(content):
    nodes = len(content["x"])
    adjacency = sp.csr_matrix((np.ones(content["edge_index"].shape[1]), tuple(content["edge_index"])), (nodes, nodes))
    return {
        f"{prefix}_{part}": getattr(matrix, part)
        for prefix, matrix in (("adj", adjacency), ("attr", sp.csr_matrix(content["x"])))
        for part in ("data", "indices", "indptr", "shape")
    } | {"labels": content["y"]}


def dgl_graph(content):
    import dgl

    graph = dgl.graph(tuple(torch.from_numpy(content["edge_index"])), num_nodes=len(content["x"]))
    graph.ndata.update(feat=torch.from_numpy(content["x"]), label=torch.from_numpy(content["y"]))
    for role, name in zip(ROLES, ("train_mask", "val_mask", "test_mask"), strict=True):
        graph.ndata[name] = torch.from_numpy(np.isin(np.arange(len(content["x"])), content[f"{role}_idx"]))
    return graph


def dgl_file(path, content):
    import dgl

    dgl.save_graphs(str(path), [dgl_graph(content)])
    return path


def ogb_folder(folder, content, binary=False):
    raw, split = folder / "raw", folder / "split" / "time"
    raw.mkdir(parents=True)
    split.mkdir(parents=True)
    edges, nodes = content["edge_index"], len(content["x"])
    if binary:
        sizes = {"num_nodes_list": [nodes], "num_edges_list": [edges.shape[1]]}
        np.savez(raw / "data.npz", edge_index=edges, node_feat=content["x"], **sizes)
        np.savez(raw / "node-label.npz", node_label=content["y"][:, None].astype(np.float32))
    else:
        tables = {"edge": edges.T, "node-feat": content["x"], "node-label": content["y"]}
        for name, table in (tables | {"num-node-list": [nodes], "num-edge-list": [edges.shape[1]]}).items():
            np.savetxt(raw / f"{name}.csv.gz", table, "%.9g", ",")
    for role in ROLES:
        np.savetxt(split / f"{role}.csv.gz", content[f"{role}_idx"], "%d")
    return folder


def planetoid_folder(folder, name, content, test_nodes):
    folder.mkdir()
    first = np.arange(min(test_nodes))
    x, y, neighbours = sp.csr_matrix(content["x"]), np.eye(3, dtype=int)[content["y"]], collections.defaultdict(list)
    for source, target in content["edge_index"].T.tolist():
        neighbours[source].append(target)
    parts = {"allx": x[first], "ally": y[first], "tx": x[test_nodes], "ty": y[test_nodes], "graph": neighbours}
    for part, value in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(pickle.dumps(value, protocol=2))
    np.savetxt(folder / f"ind.{name}.test.index", test_nodes, "%d")
    return folder


class Trap:
    """Unpickling this creates a file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")
