"""The label column and the split column."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.data.ids import UNLABELLED
from gpn_dgl.data.split import Role, given_split
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.column_log import Note
from gpn_dgl.data.tables.spelling import MISSING, NULL_WORDS, as_codes, folded, trimmed
from gpn_dgl.data.targets import MAX_CLASSES
from gpn_dgl.text import listed

ROLE_WORDS = {
    **dict.fromkeys([*MISSING, "unused", "unlabelled", "unlabeled", "predict"], Role.NONE),
    **dict.fromkeys(["train", "training"], Role.TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "dev"], Role.VALID),
    **dict.fromkeys(["test", "testing"], Role.TEST),
}
_MAY_MEAN_UNLABELLED = {*MISSING, "-1", "unknown", "unlabelled", "unlabeled"} - {""}
_FEW_CLASSES = 20


class Labels(NamedTuple):
    """Whole numbers from 0 stay themselves. Any other labels become places among the `names`."""

    labels: np.ndarray
    names: list[Any]
    note: Note


def read_labels(cells: Cells, unlabelled: tuple[str, ...], trusted: bool) -> Labels:
    """Unless the column is `trusted`, what is more likely a slip than a class is refused."""
    spellings, places = cells.distinct
    too_many = cells.error(f"{len(spellings):,} different labels; the limit is {MAX_CLASSES:,}")
    if len(spellings) > 2 * MAX_CLASSES:
        raise too_many
    blanks = as_codes(folded(pa.array(unlabelled, pa.string()))).to_pylist()
    texts = as_codes(trimmed(spellings)).to_pylist()
    plain = dict(zip(texts, folded(pa.array(texts, pa.string())).to_pylist(), strict=True))
    names = sorted((text for text in plain if text and plain[text] not in blanks), key=_natural_order)
    numbered = {name: place for place, name in enumerate(names)}
    places = np.array([numbered.get(text, UNLABELLED) for text in texts], np.int64)[places]
    counts = np.bincount(places + 1, minlength=len(names) + 1)
    if len(names) > MAX_CLASSES:
        raise too_many
    if not trusted:
        _refuse_slips(cells, names, [plain[name] for name in names], places, counts[1:])

    sizes = ", ".join(f"{listed([name])} {count:,}" for name, count in zip(names[:8], counts[1:], strict=False))
    description = f"label: {len(names):,} classes ({sizes}{', …' * (len(names) > 8)}); {counts[0]:,} unlabelled"
    if pa.types.is_boolean(cells.values.type):
        return Labels(places, [name == "true" for name in names], Note(description))
    if not all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in names):
        return Labels(places, names, Note(description))
    if min(numbers := list(map(int, names)), default=0) < 0:
        return Labels(places, numbers, Note(description))
    return Labels(np.array([*numbers, UNLABELLED], np.int64)[places], [], Note(description))


def _natural_order(name: str) -> tuple[float, str]:
    return float(name) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) else np.inf, name


def _refuse_slips(cells: Cells, names: list[str], plain: list[str], places: np.ndarray, counts: np.ndarray) -> None:
    keep = f"give --keep {cells.name!r}"
    if len(names) > max(_FEW_CLASSES, counts.sum() / 2):
        count = f"{len(names):,} different labels on {counts.sum():,} nodes"
        raise cells.error(f"{count} are hardly classes. If they are, {keep}")
    usual: dict[str, str] = {}
    has_blanks = counts.sum() < len(places)
    for place in np.argsort(-counts, kind="stable"):
        if (other := usual.setdefault(plain[place], names[place])) != names[place]:
            problem = f"is another spelling of {other!r}; correct it, or if they are two classes {keep}"
            cells.refuse(np.flatnonzero(places == place), problem)
        if plain[place] in NULL_WORDS or (plain[place] in _MAY_MEAN_UNLABELLED and len(names) > 2 and not has_blanks):
            problem = (
                f"could be a class or mean unlabelled; give --unlabelled={names[place]}, or if it is a class {keep}"
            )
            cells.refuse(np.flatnonzero(places == place), problem)


def read_roles(cells: Cells, labels: np.ndarray) -> np.ndarray | None:
    """None if no cell names a set."""
    spellings, places = cells.distinct
    known = pc.index_in(folded(spellings), pa.array(list(ROLE_WORDS), spellings.type)).fill_null(-1).to_numpy()[places]
    cells.refuse(np.flatnonzero(known < 0), "is none of train, valid, test and blank")
    roles = np.array(list(ROLE_WORDS.values()), np.int8)[known]
    return given_split({role: roles == role for role in list(Role)[1:]}, labels) if roles.any() else None
