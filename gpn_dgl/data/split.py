"""Which nodes train, validate and test."""

import logging
from enum import IntEnum
from itertools import combinations
from typing import Any

import numpy as np

from gpn_dgl.data.ids import UNLABELLED, node_ids
from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)

TRAIN_SHARE = 0.05
VALID_SHARE = 0.15  # of what training leaves
_MOST_TRAIN_SHARE = 0.5


class Role(IntEnum):
    NONE = 0
    TRAIN = 1
    VALID = 2
    TEST = 3

    @property
    def word(self) -> str:
        return ("unused", "training", "validation", "test")[self]


def given_split(members: dict[Role, Any], labels: np.ndarray) -> np.ndarray | None:
    """Each node's role, from node numbers or masks; None if the data has no split. Unlabelled nodes get no role."""
    masks = {role: _mask(given, len(labels), role) for role, given in members.items() if given is not None}
    if not masks:
        return None
    for first, second in combinations(masks, 2):
        if len(both := np.flatnonzero(masks[first] & masks[second])):
            raise GpnError(
                f"the {first.word} and {second.word} sets overlap in {len(both):,} node(s), such as node {both[0]}"
            )
    roles = np.zeros(len(labels), np.int8)
    for role, mask in masks.items():
        roles[mask & (labels != UNLABELLED)] = role
        if dropped := np.count_nonzero(mask & (labels == UNLABELLED)):
            log.info(f"Split: {dropped:,} {role.word} nodes have no label and are left out of that set")
    return roles


def _mask(given: Any, nodes: int, role: Role) -> np.ndarray:
    members = np.asarray(given)
    if members.ndim > 1 and members.size != max(members.shape) and members.size:
        raise GpnError(f"the {role.word} set has the shape {members.shape}; give one split, not several")
    members = members.ravel()
    # As node numbers, a full-length list of zeros and ones could only be a mistake.
    if members.dtype == bool or (len(members) == nodes > 2 and np.isin(members, (0, 1)).all()):
        if len(members) != nodes:
            raise GpnError(f"the {role.word} mask has {len(members):,} entries, but there are {nodes:,} nodes")
        return members.astype(bool)
    mask = np.zeros(nodes, bool)
    mask[node_ids(members, nodes, f"{role.word} set entry")] = True
    return mask


def share_for_few_labels(labels: np.ndarray) -> float:
    """As many training nodes as if all nodes had a label, but no more than half of those that do."""
    return min(TRAIN_SHARE * (len(labels) / max(1, int((labels != UNLABELLED).sum()))), _MOST_TRAIN_SHARE)


def drawn_split(labels: np.ndarray, seed: int, train_share: float = TRAIN_SHARE) -> np.ndarray:
    """The paper's split. Of each class, 5% train (at least one node), 15% of the rest validate, the others test.

    A larger share for training is also the share of the rest that validates.
    """
    roles = np.zeros(len(labels), np.int8)
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels != UNLABELLED))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    for members in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        train = max(1, round(train_share * len(members)))
        valid = train + round(max(VALID_SHARE, train_share) * (len(members) - train))
        roles[members[:train]], roles[members[train:valid]], roles[members[valid:]] = Role.TRAIN, Role.VALID, Role.TEST
    return roles
