"""A constant sparse matrix times a dense one, with a gradient for the dense one."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gpn_dgl.kernels.backend import empty_matrix, kernels_for


class SparseMatrix:
    """`matrix @ tensor` in float32.

    Autograd would transpose the matrix in every backward pass. Here that is done once.
    """

    def __init__(self, matrix: sp.csr_matrix, device: torch.device) -> None:
        self._matrix = matrix.astype(np.float32, copy=False)
        self.device = device
        self.shape: tuple[int, int] = matrix.shape
        with kernels_for("sparse", device) as kernels:
            self._operand = kernels.operand(self._matrix, device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.ndim != 2 or len(dense) != self.shape[1]:
            raise ValueError(f"cannot multiply a sparse matrix of shape {self.shape} by {tuple(dense.shape)}")
        return _Product.apply(self, dense.float())

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self._matrix.T.tocsr(), self.device)

    def multiply(self, dense: Tensor) -> Tensor:
        out = empty_matrix(self.shape[0], dense.shape[1], dense.device)
        if not self._matrix.nnz:
            return out.zero_()
        with kernels_for("sparse", self.device) as kernels:
            kernels.multiply(self._operand, dense.detach().contiguous(), out)
        return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix.multiply(dense)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed @ grad
