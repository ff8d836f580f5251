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
        self._nodes, self._classes, self._class_count = labelled[chosen], classes[chosen], len(sizes)
        self._errors_of_guessing = len(chosen) - np.bincount(self._classes, minlength=1).max()

    def leak(self, values: np.ndarray) -> str | None:
        """Says so if a column's `values`, a number or a code for each node, all but fix the label."""
        if len(self._nodes) < _FEWEST_NODES or self._errors_of_guessing < _FEWEST_ERRORS:
            return None
        distinct, codes = np.unique(values[self._nodes], return_inverse=True)
        if len(distinct) > max(self._class_count + 1, len(self._nodes) / _NODES_PER_VALUE):
            return None
        pairs, counts = np.unique(codes * self._class_count + self._classes, return_counts=True)
        right = np.maximum.reduceat(counts, np.flatnonzero(np.diff(pairs // self._class_count, prepend=-1))).sum()
        if len(self._nodes) - right > _ERRORS_LEFT * self._errors_of_guessing:
            return None
        return f"looks like a copy of the label: alone it gives that of {right / len(self._nodes):.0%} of the nodes"


def stray_split(name: str, values: list[str]) -> str | None:
    """Ignoring a split that the user meant to give could put test nodes into training."""
    is_mask = re.fullmatch(f"(is|in)_{_SET}|{_SET}_?mask", plain_name(name))
    if is_mask or (any(value.startswith("train") for value in values) and ROLE_WORDS.keys() >= {*values}):
        return "looks like a split, which --split-column takes as one column of train, valid and test"
    return None
