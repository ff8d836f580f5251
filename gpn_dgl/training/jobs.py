"""What each worker does in `train` and in `predict`, from shards to results."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.shards import Shards
from gpn_dgl.settings import Settings
from gpn_dgl.training.predict import Scores, scored_blocks
from gpn_dgl.training.recording import recording
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.share import Share
from gpn_dgl.training.sizing import Sizes
from gpn_dgl.training.state import Progress
from gpn_dgl.training.tables import write_table
from gpn_dgl.training.trainer import Trainer

log = logging.getLogger(__name__)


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
        return group.consumed_on_leader(blocks, lambda _: self.consume(block.table(model.classes) for block in blocks))


@dataclass(frozen=True)
class TrainJob:
    shards: Shards
    targets: Targets
    settings: Settings
    sizes: Sizes
    run: RunFolder
    started: float  # by the wall clock
    show_progress: bool

    def __call__(self, group: Group) -> None:
        share = self.share(group)
        if group.is_leader and share.ppr.folder:
            self.run.keep_ppr(share.ppr.folder)
        step_s, progress = self._train(Trainer(share, self.targets), group)
        group.consumed_on_leader(scored_blocks(share), lambda blocks: self._finish(share, blocks, step_s, progress))

    def share(self, group: Group) -> Share:
        """With an untrained model."""
        own_roles = self.targets.roles[self.shards.owner == group.rank]
        features = self.shards.features(group.rank)
        scaling = FeatureScaling.fit(
            self.settings.scaling, features, np.flatnonzero(own_roles == Role.TRAIN), group.total
        )
        network = seeded_network(features.shape[1], self.targets.class_counts, self.settings)
        model = Trained(network, scaling, self.targets.classes, self.settings)
        return Share.of(self.shards, model, self.sizes, self.run.ppr, group)

    def _train(self, trainer: Trainer, group: Group) -> tuple[float, Progress]:
        """Trains until the end, and leaves the best weights in the network. Returns the median step time too."""
        state = trainer.state
        if group.on_leader(self.run.checkpoint.exists):
            state.restore(self.run.checkpoint)
        else:
            trainer.warm_up()
        with ExitStack() as stack:
            if group.is_leader:
                record = stack.enter_context(recording(self.run, state, self.settings.epochs, self.show_progress))
            while not trainer.finished:
                line = trainer.epoch()
                if group.is_leader:
                    record(line, not trainer.finished)
        state.network.load_state_dict(state.best)
        return statistics.median(trainer.step_seconds), state.progress

    def _finish(self, share: Share, blocks: Iterator[Scores], step_s: float, progress: Progress) -> None:
        from gpn_dgl.training.metrics import SplitMetrics  # torchmetrics is slow to import, and one worker needs it

        roles, seconds = {"valid": Role.VALID, "test": Role.TEST}, []
        splits = {name: SplitMetrics(self.targets, role, self.shards.info["ogb_name"]) for name, role in roles.items()}

        def measured(scores: Scores) -> pa.Table:
            seconds.append(scores.seconds)
            for split in splits.values():
                split.add(scores.nodes, scores.posterior)
            return scores.table(share.model.classes)

        share.model.write(self.run.model)
        write_table(map(measured, blocks), self.run.predictions)
        metrics = {name: split.result() for name, split in splits.items()}
        if progress.best_nll is not None and progress.epoch > self.settings.patience:
            _warn_if_guessing(progress.best_nll, self.targets.guessing_nll(Role.VALID))
        timing = {
            "step_s": step_s,
            "predict_s": sum(seconds),
            "ppr_s": share.ppr.seconds,
            "total_s": time.time() - self.started,
        }
        training = {"epochs": progress.epoch, "best_epoch": progress.best_epoch}
        self.run.finish({**metrics, "timing": timing, "training": training, "ppr": share.ppr.report})
