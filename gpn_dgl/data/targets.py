"""What a model learns from and is judged on."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.schema import NO_SCHEMA, Schema
from gpn_dgl.data.split import Role, drawn_split
from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)

UNSEEN = -1
MAX_CLASSES = 4096
_MOST_HELD_OUT = 10_000  # coverage is then within a point of the chosen one


@dataclass(frozen=True, eq=False)
class Targets:
    """The model's classes are those of the training nodes. Nodes of any other class are unseen."""

    classes: np.ndarray  # the users' labels, ascending
    index: np.ndarray  # each node's position in `classes`, or UNSEEN
    roles: np.ndarray
    held_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # validation nodes, ascending

    @classmethod
    def from_labels(
        cls, labels: np.ndarray, roles: np.ndarray | None, split_seed: int, schema: Schema = NO_SCHEMA
    ) -> "Targets":
        if (labels == UNLABELLED).all():
            raise GpnError("the training set is empty: no node has a label")
        origin = "from the data"
        if roles is None:
            roles, origin = (
                drawn_split(labels, split_seed, schema.train_share),
                f"drawn by class with split_seed {split_seed}",
            )
        classes = np.unique(labels[roles == Role.TRAIN])
        if len(classes) == 0:
            raise GpnError("the training set is empty: the data's split has no labelled training node")
        if len(classes) == 1:
            raise GpnError(
                f"every training node has the label {schema.named(classes)[0]}; at least two classes are needed "
                f"(a {'blank' if schema.is_of_tables else 'negative label'} means unlabelled)"
            )
        if len(classes) > MAX_CLASSES:
            raise GpnError(f"the training nodes have {len(classes):,} different labels; the limit is {MAX_CLASSES:,}")

        index = np.where(np.isin(labels, classes), np.searchsorted(classes, labels), UNSEEN).astype(np.int16)
        sizes = ", ".join(f"{np.count_nonzero(roles == role):,} {role.word}" for role in list(Role)[1:])
        log.info(f"Split ({origin}): {sizes} nodes; {len(classes)} classes")
        return cls(classes, index, roles)

    def seen(self, role: Role) -> np.ndarray:
        return np.flatnonzero((self.roles == role) & (self.index != UNSEEN))

    def holding_out(self, share: float, seed: int) -> "Targets":
        """Keeps that share of the validation nodes from every choice about the model, for prediction sets."""
        valid = self.seen(Role.VALID)
        return replace(self, held_out=sample_of(valid, min(int(share * len(valid)), _MOST_HELD_OUT), seed))

    @property
    def stopping(self) -> np.ndarray:
        """The validation nodes that stop training and fit the calibration."""
        return np.setdiff1d(self.seen(Role.VALID), self.held_out, assume_unique=True)

    def guessing_nll(self, role: Role) -> float:
        """The cross-entropy of always answering with the training nodes' class shares."""
        return float(-np.log(self.class_counts / self.class_counts.sum())[self.index[self.seen(role)]].mean())

    @property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.index[self.roles == Role.TRAIN])
