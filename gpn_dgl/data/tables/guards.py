"""Finds feature columns that would give the answer away."""

import re

import numpy as np

from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.tables.labels import ROLE_WORDS
from gpn_dgl.data.tables.table import plain_name

_SAMPLE_NODES = 4096
_FEWEST_NODES, _FEWEST_ERRORS = 20, 5  # with fewer, a column could match the labels by chance
_NODES_PER_VALUE = 10
_ERRORS_LEFT = 0.02
_SET = "(train|training|val|valid|validation|test)"


class LeakGuard:
    """Judges on a sample of the labelled nodes in which rare classes keep their place."""

    def __init__(self, labels: np.ndarray) -> None:
        labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNLABELLED))
        _, classes, sizes = np.unique(labels[labelled], return_inverse=True, return_counts=True)
        order = np.argsort(classes.astype(np.int16), kind="stable")
        place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        chosen = order[place_in_class < max(_NODES_PER_VALUE, _SAMPLE_NODES // max(1, len(sizes)))]
        self._nodes, self._classes = labelled[chosen], classes[chosen]
        self._sizes = np.bincount(self._classes, minlength=1)

    def leak(self, values: np.ndarray) -> str | None:
        """Says so if a column's `values`, a number or a code for each node, all but fix the label or one class."""
        nodes, sizes, values = len(self._nodes), self._sizes, values[self._nodes]
        if nodes < _FEWEST_NODES or nodes - sizes.max() < _FEWEST_ERRORS:
            return None
        if len(distinct := np.unique(values)) > max(len(sizes) + 1, nodes / _NODES_PER_VALUE):
            values = np.where(np.isnan(values), 2, values != 0)  # an amount may be there for one class alone
            distinct = np.unique(values)
        pairs = np.searchsorted(distinct, values) * len(sizes) + self._classes
        together = np.bincount(pairs, minlength=len(distinct) * len(sizes)).reshape(-1, len(sizes))
        if (errors := nodes - together.max(1).sum()) <= _ERRORS_LEFT * (nodes - sizes.max()):
            return f"looks like a copy of the label: alone it gives that of {1 - errors / nodes:.0%} of the nodes"
        mismatches = together.sum(1, keepdims=True) + sizes - 2 * together
        smaller_side = np.minimum(sizes, nodes - sizes)
        if ((mismatches <= _ERRORS_LEFT * smaller_side) & (smaller_side >= _FEWEST_NODES)).any():
            return "looks like a copy of the label: one of its values marks the nodes of one class"
        return None


def stray_split(name: str, values: list[str]) -> str | None:
    """Ignoring a split that the user meant to give could put test nodes into training."""
    is_mask = re.fullmatch(f"(is|in)_{_SET}|{_SET}_?mask", plain_name(name))
    if is_mask or (any(value.startswith("train") for value in values) and ROLE_WORDS.keys() >= {*values}):
        return "looks like a split, which --split-column takes as one column of train, valid and test"
    return None
