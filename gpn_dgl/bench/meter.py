"""A group of workers that can account for its time and its traffic."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.distributed as dist
from torch import Tensor

from gpn_dgl.parallel.group import Group


@dataclass
class Meter:
    running: bool = False
    waiting_s: float = 0.0
    exchange_s: float = 0.0
    sent_bytes: float = 0.0


@dataclass(frozen=True)
class MeteredGroup(Group):
    """While the meter runs, workers meet before each transfer. That tells waiting for the slowest from sending."""

    meter: Meter = field(default_factory=Meter, compare=False)

    def all_to_all(self, rows: Tensor, send: list[int], receive: list[int]) -> Tensor:
        with self._metered(rows[:1].nbytes * (sum(send) - send[self.rank])):
            return super().all_to_all(rows, send, receive)

    def reduce_gradients(self, _: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """A communication hook for DDP. The bytes are those of a ring all-reduce."""
        gradients, done = bucket.buffer().div_(self.size), torch.futures.Future[Tensor]()
        with self._metered(2 * gradients.nbytes * (self.size - 1) / self.size):
            dist.all_reduce(gradients)
        done.set_result(gradients)
        return done

    @contextmanager
    def _metered(self, sent_bytes: float) -> Iterator[None]:
        if not self.meter.running:
            yield
            return
        self.synchronize()
        arrived = time.perf_counter()
        self.total(0)
        met = time.perf_counter()
        yield
        self.synchronize()
        self.meter.waiting_s += met - arrived
        self.meter.exchange_s += time.perf_counter() - met
        self.meter.sent_bytes += sent_bytes
