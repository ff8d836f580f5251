"""A CSR matrix times a dense one in numba. A row's sum stays in registers, and the rows to come are prefetched."""

import numba
import numpy as np
import scipy.sparse as sp
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from gpn_dgl.jit import compiled
from gpn_dgl.kernels.lanes import WIDTH, full, load_some, store_some
from gpn_dgl.prefetch import prefetch

_COLUMNS = 2 * WIDTH  # summed in one pass over a row
_ENTRIES_AHEAD, _LINES_AHEAD = 24, 4
_FLOATS_A_CACHE_LINE = 16


def operand(matrix: sp.csr_matrix, device: torch.device) -> sp.csr_matrix:
    return matrix


def multiply(matrix: sp.csr_matrix, dense: Tensor, out: Tensor) -> None:
    entries = np.linspace(0, matrix.nnz, numba.get_num_threads(), endpoint=False).astype(matrix.indptr.dtype)
    first_rows = np.append(np.searchsorted(matrix.indptr, entries), len(out))  # as many entries for each thread
    _multiply(matrix.indptr, matrix.indices, matrix.data, dense.numpy(), out.numpy(), first_rows)


@compiled(parallel=True)
def _multiply(
    indptr: ndarray, indices: ndarray, values: ndarray, dense: ndarray, out: ndarray, first_rows: ndarray
) -> None:
    for thread in prange(len(first_rows) - 1):
        _multiply_rows(indptr, indices, values, dense, out, first_rows[thread], first_rows[thread + 1])


@compiled()
def _multiply_rows(
    indptr: ndarray, indices: ndarray, values: ndarray, dense: ndarray, out: ndarray, first: int, end: int
) -> None:
    width, last = dense.shape[1], len(indices) - 1
    for row in range(first, end):
        for column in range(0, width, _COLUMNS):
            count, left, right = min(_COLUMNS, width - column), full(0), full(0)
            for entry in range(indptr[row], indptr[row + 1]):
                coming = indices[np.uint64(min(entry + _ENTRIES_AHEAD, last))] * width + column
                for line in range(_LINES_AHEAD):
                    prefetch(dense, coming + min(line * _FLOATS_A_CACHE_LINE, count - 1))
                value, start = values[np.uint64(entry)], indices[np.uint64(entry)] * width + column
                left += value * load_some(dense, start, count)
                if count > WIDTH:
                    right += value * load_some(dense, start + WIDTH, count - WIDTH)
            store_some(out, row * width + column, count, left)
            store_some(out, row * width + column + WIDTH, count - WIDTH, right)
