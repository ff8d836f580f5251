"""Offsets past 2^31, in files that are nearly all holes and so take no space."""

import numpy as np
import scipy.sparse as sp
import torch

from gpn_dgl.data.topology import Topology
from gpn_dgl.kernels import push_cpu
from gpn_dgl.kernels.push import ForwardPush, Table
from gpn_dgl.kernels.sparse import SparseMatrix
from tests.support import arrays

CPU = torch.device("cpu")


def after_a_hole(path, rows, values):
    array = np.memmap(path, values.dtype, "w+", shape=(rows + len(values), *values.shape[1:]))
    array[rows:] = values
    return torch.from_numpy(array)


def test_push_reads_edges_past_2_to_the_32(tmp_path):
    topology, hole = Topology.from_edges(arrays()["edge_index"], 120), 2**32 - 100
    ends = {"indices": topology.indices, "degrees": topology.degrees[topology.indices].astype(np.int16)}
    graph = [torch.from_numpy(topology.indptr + hole), *(after_a_hole(tmp_path / n, hole, a) for n, a in ends.items())]
    outputs = torch.zeros(120, 8, dtype=torch.int32), torch.zeros(120, 8), torch.zeros(120)
    work = torch.arange(120, dtype=torch.int32), torch.full((120,), 1e-4)
    push_cpu.push(graph, work, 0.2, Table.of(120, 120), outputs)
    for ours, expected in zip(outputs, ForwardPush(topology, 0.2, 1e-4, 8, CPU)(np.arange(120)), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_a_sparse_product_reads_counts_past_2_to_the_31(tmp_path):
    counts, hole = np.arange(2 * 172, dtype=np.float32).reshape(2, 172), 2**31 // 172 + 1
    matrix = sp.csr_matrix(([2, 3], [hole, hole + 1], [0, 2]), shape=(1, hole + 2))
    product = SparseMatrix(matrix, CPU) @ after_a_hole(tmp_path / "counts", hole, counts)
    np.testing.assert_array_equal(product[0], 2 * counts[0] + 3 * counts[1])
