"""The names under which files and DGL graphs keep their features, labels and split."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)

_SETS = {"train": ("train", "training"), "valid": ("valid", "val", "validation"), "test": ("test",)}
_SPELLINGS = {
    "features": ("x", "feat", "features", "feature", "node_feat", "node_features", "attr_matrix"),
    "labels": ("y", "label", "labels", "node_label", "node_labels"),
    **{
        role: tuple(form.format(word) for word in words for form in ("{}_idx", "{}_mask", "idx_{}"))
        for role, words in _SETS.items()
    },
}


def node_arrays(
    arrays: Mapping[str, Any], features: Any = None, default: Any = None, labelled: bool = True
) -> dict[str, Any]:
    """The arguments of `Graph.from_arrays`, but for the edges, out of `arrays`, whose names are lower case.

    `features` are already at hand, and `default` ones stand in if there are none. Unless the graph is to be `labelled`,
    only the features are read.
    """
    found = {} if features is None else {"features": features}
    for argument, spellings in _SPELLINGS.items() if labelled else [("features", _SPELLINGS["features"])]:
        present = [name for name in spellings if name in arrays]
        if len(present) > 1:
            raise GpnError(f"both {present[0]!r} and {present[1]!r} are present; keep one of them")
        if present:
            found.setdefault(argument, arrays[present[0]])
        elif argument in _SETS:
            _refuse_misnamed_set(arrays, argument)
    if found.setdefault("features", default) is None:
        raise GpnError(f"no node features: expected 'x' or 'feat', but found: {', '.join(arrays) or 'nothing'}")
    if labelled and "labels" not in found:
        log.info(f"No labels: expected 'y' or 'label', but found: {', '.join(arrays)}")
    return found


def note_unread_weights(names: Iterable[str]) -> None:
    for name in names:
        if "weight" in name.lower():
            log.warning(f"{name!r} is not read; weighted edges come as tables, or by Graph.from_arrays(weights=...)")


def _refuse_misnamed_set(arrays: Mapping[str, Any], role: str) -> None:
    """Ignoring a split that the user meant to give could put test nodes into training."""
    for name in arrays:
        if re.search(rf"(^|[\W_])({'|'.join(_SETS[role])}|split)s?($|[\W_\d]|mask|id|ind|set|node)", name):
            raise GpnError(
                f"{name!r} looks like part of a split, but the {role} set is missing; give it as '{role}_idx'"
            )
