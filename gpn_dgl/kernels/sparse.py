"""A constant sparse matrix times a dense one, with a gradient for the dense one."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


class SparseMatrix:
    """`matrix @ tensor` in float32, by torch's CSR product.

    Autograd would transpose the matrix in every backward pass. Here that is done once.
    """

    def __init__(self, matrix: sp.csr_matrix, device: torch.device) -> None:
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        self._matrix = matrix.astype(np.float32, copy=False)
        self.device = device
        self.shape: tuple[int, int] = matrix.shape
        indptr, indices, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, self._matrix.data))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            self._tensor = torch.sparse_csr_tensor(indptr, indices, values, size=self.shape, check_invariants=False).to(
                device
            )

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.ndim != 2 or len(dense) != self.shape[1]:
            raise ValueError(f"cannot multiply a sparse matrix of shape {self.shape} by {tuple(dense.shape)}")
        return _Product.apply(self, dense.float())

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self._matrix.T.tocsr(), self.device)

    def multiply(self, dense: Tensor) -> Tensor:
        out = dense.new_zeros(self.shape[0], dense.shape[1])
        return torch.addmm(out, self._tensor, dense.contiguous(), out=out) if self._matrix.nnz else out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix.multiply(dense)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed @ grad
