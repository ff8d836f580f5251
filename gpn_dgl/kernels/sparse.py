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
        return self.times(dense)

    def times(self, dense: Tensor, scales: Tensor | None = None) -> Tensor:
        """With constant `scales` for the rows of `dense`, at the cost of one copy of it and none of its gradient."""
        if dense.ndim != 2 or len(dense) != self.shape[1]:
            raise ValueError(f"cannot multiply a sparse matrix of shape {self.shape} by {tuple(dense.shape)}")
        return _Product.apply(self, dense.float(), scales)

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
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor, scales: Tensor | None) -> Tensor:
        context.matrix, context.scales = matrix, scales
        if scales is not None:
            dense = torch.mul(dense, scales[:, None], out=empty_matrix(len(dense), dense.shape[1], dense.device))
        return matrix.multiply(dense)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        grad = context.matrix.transposed @ grad
        return None, grad if context.scales is None else grad.mul_(context.scales[:, None]), None
