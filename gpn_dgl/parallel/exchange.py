"""Sparse products whose columns are divided among the workers.

Pseudo-counts add. So each worker multiplies its own columns by its own counts, and sends the partial sums of other
workers' rows to their owners. Gradients travel back the same way. No feature ever leaves its worker.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gpn_dgl.kernels.sparse import SparseMatrix
from gpn_dgl.parallel.group import Group


@dataclass(frozen=True, eq=False)
class ShardPlacement:
    """`owner` is each node's worker."""

    group: Group
    owner: np.ndarray

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.flatnonzero(self.owner == self.group.rank)

    @property
    def device(self) -> torch.device:
        return self.group.device

    def owns(self, nodes: np.ndarray) -> np.ndarray:
        return self.owner[nodes] == self.group.rank

    def product(self, block: sp.csr_matrix, rows: np.ndarray) -> Callable[[Tensor], Tensor]:
        if self.group.size == 1:
            return SparseMatrix(block, self.device).__matmul__
        owners, owned = self.owner[rows], self.owns(rows)
        local = np.flatnonzero(owned)
        remote = np.flatnonzero(~owned & (np.diff(block.indptr) > 0))
        remote = remote[np.argsort(owners[remote], kind="stable")]
        send = np.bincount(owners[remote], minlength=self.group.size).tolist()
        receive = self.group.counts_from(send)
        arriving = self.group.all_to_all(torch.from_numpy(remote), send, receive).numpy()

        matrix = SparseMatrix(block[np.concatenate([local, remote])], self.device)
        route = _Route(self.group, send, receive, torch.from_numpy(np.searchsorted(local, arriving)).to(self.device))
        return lambda values: _SumAtOwners.apply(matrix @ values, route)


@dataclass(frozen=True)
class _Route:
    group: Group
    send: list[int]
    receive: list[int]
    positions: Tensor  # of the arriving rows among this worker's own


class _SumAtOwners(torch.autograd.Function):
    """Takes this worker's own rows followed by those that it sends."""

    @staticmethod
    def forward(context: Any, partial_sums: Tensor, route: _Route) -> Tensor:
        context.route = route
        own, outgoing = partial_sums.split([len(partial_sums) - sum(route.send), sum(route.send)])
        arrived = route.group.all_to_all(outgoing, route.send, route.receive)
        return own.index_add(0, route.positions, arrived)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        route = context.route
        returned = route.group.all_to_all(grad.index_select(0, route.positions), route.receive, route.send)
        return torch.cat([grad, returned]), None
