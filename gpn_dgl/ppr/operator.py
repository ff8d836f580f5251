"""What the two operators have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


class Placement(Protocol):
    """Where this worker's nodes are among all workers' nodes."""

    @property
    def nodes(self) -> np.ndarray:
        """This worker's nodes, ascending."""

    @property
    def device(self) -> torch.device: ...

    def owns(self, nodes: np.ndarray) -> np.ndarray: ...

    def product(self, block: sp.csr_matrix, rows: np.ndarray) -> Callable[[Tensor], Tensor]:
        """Multiplies by a matrix with the given `rows`, of which each worker holds a `block` of columns.

        The function takes this worker's values and returns the rows that it owns. All workers call both together.
        """


def own_rows(placement: Placement, block: slice) -> slice:
    """Which of this worker's nodes lie in a block of all nodes."""
    return slice(*np.searchsorted(placement.nodes, [block.start, block.stop]).tolist())


@dataclass(frozen=True, eq=False)
class Diffusion:
    """Some rows of Π. It takes pseudo-counts at `sources` and gives the diffused ones at `targets`."""

    sources: np.ndarray
    targets: np.ndarray
    apply: Callable[[Tensor], Tensor]

    def __call__(self, counts: Tensor) -> Tensor:
        return self.apply(counts)


class Operator(Protocol):
    def diffusion(self, rows: np.ndarray, placement: Placement) -> Diffusion:
        """This worker's part in computing the given rows, which are the same on all workers."""

    def in_blocks(self, counts: Tensor, blocks: list[slice], placement: Placement) -> Iterator[Tensor]:
        """Diffuses the `counts` of all this worker's nodes. For each block of nodes, yields the rows that it owns."""

    def outward(self, rows: np.ndarray, device: torch.device) -> Diffusion:
        """The given rows for a lone worker, from no more sources than they draw on."""

    def row(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes in one row, and their entries."""
