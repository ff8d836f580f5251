"""The workers of one job and what they do together. A lone worker is a group too."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from gpn_dgl.errors import GpnError

Result = TypeVar("Result")
Block = TypeVar("Block")


def resolve_device(choice: str) -> str:
    if choice == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if choice == "cuda" and not torch.cuda.is_available():
        raise GpnError("device cuda was asked for, but torch sees no GPU")
    return choice


@dataclass(frozen=True)
class Group:
    """Every method but the properties must be called by all workers, in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1
    backend: str | None = None

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def has_own_gpus(self) -> bool:
        """Whether each worker is known to have one, which NCCL needs."""
        return "nccl" in (self.backend or "")

    @property
    def _wire(self) -> torch.device:
        """Where a tensor must be in order to be sent."""
        if self.backend == "nccl" or (self.device.type == "cuda" and self.has_own_gpus):
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("cpu")

    def total(self, values: Any) -> np.ndarray:
        """The sum over all workers, in float64."""
        summed = torch.tensor(np.asarray(values, np.float64), device=self._wire)
        if self.backend:
            dist.all_reduce(summed)
        return summed.cpu().numpy()

    def everyones(self, value: Result) -> list[Result]:
        """Each worker's `value`, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def all_to_all(self, rows: Tensor, send: list[int], receive: list[int]) -> Tensor:
        """Sends consecutive runs of `rows` to the workers in turn, and returns what they sent here."""
        if not self.backend:
            return rows
        received = torch.empty(sum(receive), *rows.shape[1:], dtype=rows.dtype, device=self._wire)
        dist.all_to_all_single(received, rows.to(self._wire).contiguous(), receive, send)
        return received.to(rows.device)

    def counts_from(self, send: list[int]) -> list[int]:
        """How many rows each worker will send here."""
        return self.all_to_all(torch.tensor(send), [1] * self.size, [1] * self.size).tolist()

    def collect(self, nodes: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        """Each array has a row for this worker's ascending `nodes`. The leader gets all rows in node order."""
        if self.size == 1:
            return list(arrays)
        send = [len(nodes)] + [0] * (self.size - 1)
        receive = self.counts_from(send)

        def gathered(rows: np.ndarray) -> np.ndarray:
            return self.all_to_all(torch.from_numpy(rows), send, receive).numpy()

        order = np.argsort(gathered(nodes))
        return [gathered(rows)[order] for rows in arrays]

    def on_leader(self, work: Callable[[], Result]) -> Result:
        """Runs `work` once, and gives every worker its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_leader:
            try:
                outcome[0] = work()
            except (GpnError, OSError) as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, device=self._wire)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]

    def consumed_on_leader(self, blocks: Iterator[Block], consume: Callable[[Iterator[Block]], Result]) -> Result:
        """Like `on_leader`, for work that reads a stream whose blocks all workers make together."""

        def work() -> Result:
            try:
                result = consume(blocks)
            except (GpnError, OSError):
                deque(blocks, maxlen=0)  # the others hear of the error once they have sent everything
                raise
            deque(blocks, maxlen=0)
            return result

        if self.size == 1:
            return consume(blocks)
        if not self.is_leader:
            deque(blocks, maxlen=0)
        return self.on_leader(work)

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
