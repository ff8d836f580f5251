"""What each worker does in `train` and in `predict`, from shards to results."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.shards import Shards
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.group import Group
from gpn_dgl.settings import CHECKPOINT_EVERY_S, Settings
from gpn_dgl.training.checkpoint import Checkpoint
from gpn_dgl.training.finishing import finished
from gpn_dgl.training.loop import train
from gpn_dgl.training.node_record import LatentSample, recording_nodes
from gpn_dgl.training.predict import Scores, scored_blocks
from gpn_dgl.training.recording import Recorder, recording
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.share import Share
from gpn_dgl.training.sizing import Sizes
from gpn_dgl.training.state import TrainingState
from gpn_dgl.training.tables import write_table
from gpn_dgl.training.trainer import Trainer

log = logging.getLogger(__name__)

_MANY_ODD_ROWS = 0.2


def _warn_if_guessing(nll: float, guessing_nll: float) -> None:
    if nll > 0.9 * guessing_nll:
        log.warning(
            f"The model has learned next to nothing: validation NLL {nll:.3f}, against {guessing_nll:.3f} by guessing. "
            "If the data can tell the classes apart, try the default scaling, learning_rate and latent"
        )


@dataclass(frozen=True)
class PredictJob:
    """The leader's `consume` takes the predictions in blocks, and its result is the job's."""

    shards: Shards
    model: Trained
    sizes: Sizes
    kept_ppr: Path | None = None
    consume: Callable[[Iterator[pa.Table]], Any] = pa.concat_tables

    def __call__(self, group: Group) -> Any:
        model = deepcopy(self.model)  # the caller's network stays where it is
        blocks = scored_blocks(Share.of(self.shards, model, self.sizes, self.kept_ppr, group))
        return group.consumed_on_leader(blocks, lambda _: self.consume(self._tables(blocks)))

    def _tables(self, blocks: Iterator[Scores]) -> Iterator[pa.Table]:
        classes, ids, odd = self.model.classes, self.shards.ids, 0
        for block in blocks:
            odd += int((block.own_counts.sum(1) < len(classes)).sum())  # less than the prior gives
            yield block.table(classes, ids)
        if self.model.familiarity and (share := odd / self.shards.info["nodes"]) > _MANY_ODD_ROWS:
            log.warning(
                f"{share:.0%} of the feature rows are empty or unlike those of the training graph, and give next to no "
                "evidence. Check that the columns have the same order and scale"
            )


@dataclass(frozen=True)
class Conduct:
    """How a job goes about its work. None of it is part of the run's settings."""

    started: float = field(default_factory=time.time)  # by the wall clock
    show_progress: bool = False
    checkpoint_every_s: float = CHECKPOINT_EVERY_S
    threads: int = 0  # for each worker, if not those that it has or that the run had


@dataclass(frozen=True)
class TrainJob:
    shards: Shards
    targets: Targets
    settings: Settings
    sizes: Sizes
    run: RunFolder
    conduct: Conduct
    resumed: Checkpoint | None = None

    def __call__(self, group: Group) -> None:
        with self._threads(group):
            share = self.share(group)
            if group.is_leader and share.ppr.folder:
                self.run.keep_ppr(share.ppr.folder)
            state = self._trained(share)
            state.network.load_state_dict(state.best)
            share, encoded = finished(share, self.targets)
            latent = LatentSample.on_leader(share)
            blocks = scored_blocks(share, encoded)
            group.consumed_on_leader(blocks, lambda _: self._finish(share, blocks, state, latent))

    @contextmanager
    def _threads(self, group: Group) -> Iterator[None]:
        """A resumed run keeps their number, which decides how sums round."""
        own = torch.get_num_threads()
        saved = self.resumed.threads if self.resumed and group.device.type == "cpu" else []
        threads = self.conduct.threads or (saved[group.rank] if len(saved) == group.size else own)
        if threads not in (own, self.conduct.threads) and group.is_leader:
            log.warning(
                f"Keeping the run's {threads} thread(s), for the very same result; --threads {own} changes that"
            )
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(own)

    def share(self, group: Group) -> Share:
        """With an untrained model."""
        own_roles = self.targets.roles[self.shards.owner == group.rank]
        features = self.shards.features(group.rank)
        scaling = (self.resumed and self.resumed.scaling) or FeatureScaling.fit(
            self.settings.scaling, features, np.flatnonzero(own_roles == Role.TRAIN), group.total
        )
        network = seeded_network(features.shape[1], self.targets.class_counts, self.settings)
        schema = self.shards.schema
        model = Trained(network, scaling, schema.named(self.targets.classes), self.settings, schema=schema)
        return Share.of(self.shards, model, self.sizes, self.run.ppr, group)

    def recording(self, share: Share, state: TrainingState) -> AbstractContextManager[Recorder]:
        """All workers must call this, and the leader alone enters it."""
        group, conduct = share.placement.group, self.conduct
        threads = group.everyones(torch.get_num_threads()) if group.device.type == "cpu" else []
        write = partial(Checkpoint.write, self.run, share.model, state, self.shards.info["fingerprint"], threads)
        done, epochs = state.progress.epoch, self.settings.epochs
        return recording(self.run, done, epochs, write, conduct.checkpoint_every_s, conduct.show_progress)

    def _trained(self, share: Share) -> TrainingState:
        trainer, group = Trainer(share, self.targets), share.placement.group
        if self.resumed:
            trainer.resume(self.resumed)
            if group.is_leader:
                log.info(f"Resuming after {trainer.position}")
        train(trainer, group, self.recording(share, trainer.state))
        return trainer.state

    def _finish(self, share: Share, blocks: Iterator[Scores], state: TrainingState, latent: LatentSample) -> None:
        from gpn_dgl.training.metrics import SplitMetrics  # torchmetrics is slow to import, and one worker needs it

        seconds, progress, threshold = [], state.progress, share.model.conformal.threshold()
        splits = {
            "valid": SplitMetrics(self.targets, Role.VALID, self.shards.info["ogb_name"]),
            "test": SplitMetrics(self.targets, Role.TEST, self.shards.info["ogb_name"], threshold),
        }

        def measured(scores: Scores) -> pa.Table:
            seconds.append(scores.seconds)
            for split in splits.values():
                split.add(scores.nodes, scores.posterior)
            record.add({"counts": scores.own_counts.numpy()})
            return scores.table(share.model.classes, self.shards.ids)

        share.model.write(self.run.model)
        with recording_nodes(self.run, self.shards, self.targets, latent) as record:
            write_table(map(measured, blocks), self.run.predictions)
        metrics = {name: split.result() for name, split in splits.items()}
        if progress.best_nll is not None and progress.epoch > self.settings.patience:
            _warn_if_guessing(progress.best_nll, self.targets.guessing_nll(Role.VALID))
        timing = {
            "step_s": state.median_step_s,
            "predict_s": sum(seconds),
            "ppr_s": share.ppr.seconds,
            "total_s": time.time() - self.conduct.started,
        }
        training = {"epochs": progress.epoch, "best_epoch": progress.best_epoch}
        self.run.finish({**metrics, "timing": timing, "training": training, "ppr": share.ppr.report})
