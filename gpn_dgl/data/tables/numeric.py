"""Columns of numbers, booleans, dates and lists as features. Numbers stay as they are unless that would hurt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpn_dgl.data.schema import Column
from gpn_dgl.data.tables.column_log import Note

_SAMPLE_VALUES = 1 << 16
_LONG_TAIL = 10  # standard deviations of this many usual ones would squeeze most nodes onto one point
_FEWEST_FOR_A_TAIL = 20
_FAR_FROM_ZERO = 1e4  # in usual deviations; float32 would round the differences away
_SAFE_RANGE = 1e-12, 1e12
_LARGEST_COUNT = 32
_LARGEST_FEATURE = 1e30


class Profile(NamedTuple):
    """Of a column's numbers. `median` and `spread` have an entry for each of its features."""

    column: Column
    median: np.ndarray
    spread: np.ndarray
    is_sparse: bool  # like word counts or indicators
    is_binary: bool

    @property
    def is_measurement(self) -> bool:
        return not (self.is_sparse or self.is_binary)

    def standardised(self) -> Column:
        return replace(self.column, centre=self.median.tolist(), spread=self.spread.tolist())


def profiled(column: Column, numbers: np.ndarray) -> Profile | None:
    """Fits `column` to its `numbers`, which have a row for each node. None if all are missing."""
    if column.width == 1 and (ones := int(np.count_nonzero(numbers))) == np.count_nonzero(numbers == 1):
        return _of_indicator(column, ones / len(numbers))
    missing = np.isnan(numbers)
    if missing.all():
        return None
    whole = numbers[~missing.any(1)] if missing.any() else numbers
    whole = whole if len(whole) else np.nan_to_num(numbers)
    sample = whole[:: max(1, min(len(whole) // 1000, whole.size // _SAMPLE_VALUES))]
    median, (least, most) = np.median(sample, 0), (whole.min(), whole.max())
    distances = np.abs(sample - median)
    size = distances.max(0) if distances.any() else np.full(column.width, most - least)
    size = np.where(size, size, 1)
    deviation = size * (sample / size).std(0)  # squares could leave the range
    usual = np.median(distances[distances > 0]) if distances.any() else size.max()

    has_long_tail = numbers.shape[1] == 1 and len(sample) >= _FEWEST_FOR_A_TAIL and deviation[0] > _LONG_TAIL * usual
    column = replace(
        column,
        fill=median.tolist(),
        marks_missing=bool(missing.any()),
        compressed=bool(has_long_tail),
        is_constant=bool(least == most and not missing.any()),
        missing_share=float(missing.any(1).mean()),
    )
    if column.width == 1:
        low, high = np.sort(sample[:, 0])[[len(sample) // 100, -1 - len(sample) // 100]].tolist()
        column = replace(column, usual=[low, latest(whole) if column.kind == "date" else high])
    profile = Profile(
        column,
        median,
        np.array([usual]) if has_long_tail else np.where(deviation, deviation, size),
        is_sparse=least >= 0 and most <= _LARGEST_COUNT and bool(np.count_nonzero(sample) <= sample.size / 2),
        is_binary=least >= 0 and most <= 1 and not (sample % 1).any(),
    )
    outside_float32 = np.abs(median).max() > _FAR_FROM_ZERO * usual or not _SAFE_RANGE[0] < usual < _SAFE_RANGE[1]
    return profile._replace(column=profile.standardised()) if has_long_tail or outside_float32 else profile


def _of_indicator(column: Column, share: float) -> Profile:
    """A table of words has thousands, which need no sorting."""
    median = float(share > 0.5)
    column = replace(column, fill=[median], is_constant=share in (0, 1), usual=[0.0, 1.0])
    return Profile(column, np.array([median]), np.ones(1), is_sparse=share <= 0.5, is_binary=True)


def latest(days: np.ndarray) -> float:
    """But for a few slips of the pen."""
    return float(np.nanquantile(days, 0.99, method="higher"))


def encoded(column: Column, numbers: np.ndarray) -> np.ndarray:
    """In float32."""
    features = np.empty((len(numbers), column.width + column.marks_missing), np.float32)
    if (missing := np.isnan(numbers)).any() or column.is_constant:  # the model cannot know what another value means
        numbers = np.where(missing | column.is_constant, column.fill, numbers)
    if column.marks_missing:
        features[:, -1] = missing.any(1)
    if column.centre:
        with np.errstate(over="ignore"):
            numbers = (numbers - column.centre) / column.spread
    np.clip(
        np.arcsinh(numbers) if column.compressed else numbers,
        -_LARGEST_FEATURE,
        _LARGEST_FEATURE,
        out=features[:, : column.width],
    )
    return features


def described(column: Column, numbers: np.ndarray) -> Note:
    kinds = {
        "date": "date, as days",
        "duration": "duration, as days",
        "list": f"list of {column.width:,} numbers",
        "array": f"{column.width:,} numbers",
    }
    kind = kinds.get(column.kind, column.kind) + ", long tail compressed" * column.compressed
    kind += ", constant in training and so never changed" * (column.is_constant and any(column.fill))
    if not (missing := np.count_nonzero(np.isnan(numbers).any(1))):
        return Note(kind)
    fill = f", {column.fill[0]:g}" if column.kind == "number" else ""
    treatment = f"missing ones are {'marked and ' * column.marks_missing}set to the median"
    return Note(f"{kind}; {treatment}", f"{fill} ({missing:,} rows)")
