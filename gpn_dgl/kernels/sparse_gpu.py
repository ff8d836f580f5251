"""A CSR matrix times a dense one by torch, whose cuSPARSE kernel shares a hub's long row among many warps."""

import warnings

import scipy.sparse as sp
import torch
from torch import Tensor


def operand(matrix: sp.csr_matrix, device: torch.device) -> Tensor:
    matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    indptr, indices, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
        return torch.sparse_csr_tensor(indptr, indices, values, size=matrix.shape, check_invariants=False).to(device)


def multiply(matrix: Tensor, dense: Tensor, out: Tensor) -> None:
    torch.addmm(out.zero_(), matrix, dense, out=out)
