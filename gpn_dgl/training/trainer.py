"""Steps, warm-up and validation on one worker."""

import math
import time
import warnings
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.model.gpn import GPN
from gpn_dgl.training.batches import Batch, Batches
from gpn_dgl.training.checkpoint import Checkpoint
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
        self._pass: Iterator[Batch] | None = None
        self.train, self._valid = (
            Batches(share, nodes, targets.index) for nodes in (targets.seen(Role.TRAIN), targets.stopping)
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

    @property
    def position(self) -> str:
        step, epoch = self.state.progress.step, self.state.progress.epoch
        if step <= self._settings.warmup_steps:
            return f"step {step} of warm-up"
        return f"batch {self._in_pass} of epoch {epoch + 1}" if self._in_pass else f"epoch {epoch}"

    @property
    def _warming_up(self) -> bool:
        return self.state.progress.step < self._settings.warmup_steps

    @property
    def _in_pass(self) -> int:
        """The batches already taken of the current pass over the training nodes."""
        return (self.state.progress.step - (0 if self._warming_up else self._settings.warmup_steps)) % self.train.count

    def resume(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore(self.state)
        if self._group.size > 2 and self.state.progress.step and not self.finished:
            # DDP rearranges the gradients after its first pass, which changes the order in which workers' are added.
            self.backward(next(self.train.one_pass()))

    def warm_up(self) -> None:
        while self._warming_up:
            self.advance()

    def advance(self) -> dict[str, Any] | None:
        """Takes the next step. If it ends an epoch, returns the log's line, whose losses are means over the nodes."""
        progress, warming_up = self.state.progress, self._warming_up
        if not self._in_pass or not self._pass:
            shuffle = np.random.default_rng([self._settings.seed, progress.step - self._in_pass])
            self._pass = self.train.one_pass(shuffle, skip=self._in_pass)
        loss = self.step(next(self._pass), flows_only=warming_up)
        if warming_up:
            if not self._warming_up:
                # Training starts with a new Adam. With warm-up's moments, one seed in four loses classes on CoraML.
                self.state.optimiser.moments.clear()
            return None

        ends_epoch = not self._in_pass
        loss, nll, correct = self._group.total([loss, *(self._validate() if ends_epoch else (0, 0))]).tolist()
        if not math.isfinite(loss + nll):
            raise self.state.divergence("the loss is", progress.epoch + 1)
        progress.epoch_loss += loss
        if not ends_epoch:
            return None
        valid = len(self._valid.nodes)
        line = {
            "epoch": progress.epoch + 1,
            "train_loss": progress.epoch_loss / len(self.train.nodes),
            "valid_nll": nll / valid if valid else None,
            "valid_accuracy": correct / valid if valid else None,
        }
        self.state.end_epoch(line["valid_nll"])
        return line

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
        self.state.step_seconds.append(time.perf_counter() - start)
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
