"""What each worker does in `train` and in `predict`, from shards to results."""

import logging
import statistics
import time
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
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.operators import BuiltOperator, build_operator
from gpn_dgl.parallel.shards import Shards
from gpn_dgl.settings import Settings
from gpn_dgl.training.predict import Scores, score
from gpn_dgl.training.recording import recording
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.share import Share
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


def _share(shards: Shards, model: Trained, kept_ppr: Path | None, group: Group) -> tuple[Share, BuiltOperator]:
    """Training and prediction both get their operator here, from the model's own settings."""
    ppr = build_operator(shards.topology, shards.info["topology_fingerprint"], model.settings, group, kept_ppr)
    model.network.to(group.device)
    return Share(ShardPlacement(group, shards.owner), shards.features(group.rank), ppr.operator, model), ppr


@dataclass(frozen=True)
class PredictJob:
    shards: Shards
    model: Trained
    kept_ppr: Path | None = None

    def __call__(self, group: Group) -> pa.Table:
        model = deepcopy(self.model)  # the caller's network stays where it is
        return score(_share(self.shards, model, self.kept_ppr, group)[0]).table(model.classes)


@dataclass(frozen=True)
class TrainJob:
    shards: Shards
    targets: Targets
    settings: Settings
    run: RunFolder
    started: float  # by the wall clock
    show_progress: bool

    @property
    def data_description(self) -> dict[str, Any]:
        return {name: self.shards.info[name] for name in ("fingerprint", "nodes", "edges", "features")}

    def __call__(self, group: Group) -> None:
        share, ppr = _share(self.shards, self._untrained(group), self.run.ppr, group)
        if group.is_leader and ppr.folder:
            self.run.keep_ppr(ppr.folder)
        step_s, progress = self._train(Trainer(share, self.targets), group)
        scores = score(share)
        group.on_leader(lambda: self._finish(share.model, scores, ppr, step_s, progress))

    def _untrained(self, group: Group) -> Trained:
        own_roles = self.targets.roles[self.shards.owner == group.rank]
        features = self.shards.features(group.rank)
        scaling = FeatureScaling.fit(
            self.settings.scaling, features, np.flatnonzero(own_roles == Role.TRAIN), group.total
        )
        network = seeded_network(features.shape[1], self.targets.class_counts, self.settings)
        return Trained(network, scaling, self.targets.classes, self.settings)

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

    def _finish(self, model: Trained, scores: Scores, ppr: BuiltOperator, step_s: float, progress: Progress) -> None:
        from gpn_dgl.training.metrics import split_metrics  # torchmetrics is slow to import, and one worker needs it

        model.write(self.run.model)
        write_table(scores.table(model.classes), self.run.predictions)
        metrics = {
            name: split_metrics(scores.posterior, self.targets, role, self.shards.info["ogb_name"])
            for name, role in (("valid", Role.VALID), ("test", Role.TEST))
        }
        if progress.best_nll is not None and progress.epoch > self.settings.patience:
            _warn_if_guessing(progress.best_nll, self.targets.guessing_nll(Role.VALID))
        timing = {
            "step_s": step_s,
            "predict_s": scores.seconds,
            "ppr_s": ppr.seconds,
            "total_s": time.time() - self.started,
        }
        training = {"epochs": progress.epoch, "best_epoch": progress.best_epoch}
        self.run.finish({**metrics, "timing": timing, "training": training, "ppr": ppr.report})
