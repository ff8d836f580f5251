"""Steps, warm-up and validation on one worker."""

import itertools
import math
import time
import warnings
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.errors import GpnError
from gpn_dgl.model.gpn import GPN
from gpn_dgl.training.batches import Batch, Batches
from gpn_dgl.training.share import Share
from gpn_dgl.training.state import TrainingState


class _BatchLoss(nn.Module):
    """The module that DDP wraps."""

    def __init__(self, network: GPN, entropy_weight: float) -> None:
        super().__init__()
        self.network, self._entropy_weight = network, entropy_weight

    def forward(self, batch: Batch, noise_key: int) -> Tensor:
        blocks = batch.posteriors(noise_key)
        return reduce(torch.add, (posterior.loss(labels, self._entropy_weight) for posterior, labels in blocks))


class Trainer:
    """Every decision rests on sums over all workers, so all of them take it alike."""

    def __init__(self, share: Share, targets: Targets) -> None:
        self._group, self._settings, self._network = share.placement.group, share.model.settings, share.model.network
        self.state = TrainingState(self._network, self._settings)
        self.step_seconds: list[float] = []
        self.train, self._valid = (
            Batches(share, targets.seen(role), targets.index) for role in (Role.TRAIN, Role.VALID)
        )
        self.loss: nn.Module = _BatchLoss(self._network, self._settings.entropy_weight)
        if self._group.backend:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the flag's new name is too new
                self.loss = DistributedDataParallel(self.loss, broadcast_buffers=False)

    @property
    def finished(self) -> bool:
        progress = self.state.progress
        return (
            progress.epoch >= self._settings.epochs or progress.epoch - progress.best_epoch >= self._settings.patience
        )

    def warm_up(self) -> None:
        passes = (self.train.one_pass(self._shuffle()) for _ in itertools.count())
        for batch in itertools.islice(itertools.chain.from_iterable(passes), self._settings.warmup_steps):
            self.step(batch, flows_only=True)
        # Training starts with a new Adam. With warm-up's moments, one seed in four loses whole classes on CoraML.
        self.state.optimiser.moments.clear()

    def epoch(self) -> dict[str, Any]:
        """Trains one epoch and returns its line of the log. Losses are means over the nodes."""
        loss = sum(self.step(batch) for batch in self.train.one_pass(self._shuffle()))
        loss, nll, correct = self._group.total([loss, *self._validate()]).tolist()
        if not math.isfinite(loss + nll):
            epoch = self.state.progress.epoch + 1
            raise GpnError(f"the loss is not finite in epoch {epoch}; try a lower learning_rate or scaled features")
        valid = len(self._valid.nodes)
        self.state.end_epoch(nll / valid if valid else None)
        return {
            "epoch": self.state.progress.epoch,
            "train_loss": loss / len(self.train.nodes),
            "valid_nll": nll / valid if valid else None,
            "valid_accuracy": correct / valid if valid else None,
        }

    def backward(self, batch: Batch) -> Tensor:
        """Leaves on every worker the gradient of the summed loss, scaled from the batch to the whole training set."""
        self._network.train().zero_grad()
        loss = self.loss(batch, hash((self._settings.seed, self.state.progress.step)))
        (loss * (self._group.size * len(self.train.nodes) / batch.size)).backward()  # DDP divides by the group's size
        return loss.detach()

    def step(self, batch: Batch, flows_only: bool = False) -> float:
        start = time.perf_counter()
        loss = self.backward(batch)
        if flows_only:
            self._network.encoder.zero_grad()
        self.state.optimiser.step()
        self.state.progress.step += 1
        self._group.synchronize()
        self.step_seconds.append(time.perf_counter() - start)
        return float(loss)

    @torch.no_grad()
    def _validate(self) -> tuple[float, float]:
        self._network.eval()
        nll = correct = 0.0
        for batch in self._valid.one_pass():
            for posterior, labels in batch.posteriors():
                nll += float(posterior.nll(labels).sum(dtype=torch.float64))
                correct += int((posterior.counts.argmax(1) == labels).sum())
        return nll, correct

    def _shuffle(self) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self.state.progress.step])
