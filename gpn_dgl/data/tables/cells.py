"""What the cells of one column say: as ids, text, numbers, dates or lists. What is unclear is refused."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.data.tables.notations import as_days, date_readings, iso_days, number_readings
from gpn_dgl.data.tables.spelling import MISSING, unless_missing
from gpn_dgl.data.tables.table import Table, is_text, where
from gpn_dgl.errors import GpnError
from gpn_dgl.threads import on_threads

TRUE, FALSE = ["true", "yes", "t", "y", "1"], ["false", "no", "f", "n", "0"]
_LARGEST_EXACT = 2**53
_FIRST_CELLS = 1000
_THOUSANDS_POINTS = r"^(-?[1-9]\d{0,2}(\.\d{3})+|[^.]*)$"


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind)


class Numbers(NamedTuple):
    """In float64, with NaN for a missing one. `notation` is the one that they are written in, if that shows."""

    values: np.ndarray
    notation: str = ""


@dataclass(frozen=True, eq=False)
class Cells:
    """`decimal` is the user's choice. Where that leaves two readings, the `usual_notation` of the column decides."""

    table: Table
    name: str
    decimal: str = "auto"
    usual_notation: str = ""

    @property
    def values(self) -> pa.ChunkedArray:
        return self.table.columns[self.name]

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """`bad` has the places of the cells with that problem, if there are any."""
        if len(bad):
            raise self.table.error(self.name, bad[0], problem + f" ({len(bad):,} such rows)" * (len(bad) > 1))

    def error(self, problem: str) -> GpnError:
        """About the whole column."""
        return GpnError(f"{self.table.origin}, column {self.name!r}: {problem}")

    def _cast(self, kind: pa.DataType, what: str) -> pa.ChunkedArray:
        try:
            return self.values.cast(kind, safe=False)
        except pa.ArrowException as error:
            raise self.error(f"{self.values.type} cannot be read as {what}") from error

    def ids(self) -> pa.ChunkedArray:
        """Text, or int64 if that is what the table holds."""
        kind = self.values.type
        if pa.types.is_floating(kind):  # pandas makes floats of whole numbers that stood beside a blank
            numbers = self.numbers().values
            inexact = (np.abs(numbers) >= _LARGEST_EXACT) | (numbers % 1 > 0)
            self.refuse(np.flatnonzero(inexact), "is a float, and not exact as an id; store ids as text")
        if self.values.null_count or kind == pa.uint64() or not pa.types.is_integer(kind):
            return self.text
        return self.values.cast(pa.int64())

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """A missing cell is empty."""
        values = self.values
        if pa.types.is_floating(values.type):
            values = pa.chunked_array([pa.array(self.plain_numbers, from_pandas=True)])
            with suppress(pa.ArrowInvalid):
                values = values.cast(pa.int64())
            values = values.cast(pa.large_string())
        elif not is_text(values.type):
            values = self._cast(pa.large_string(), "text")
        return values.fill_null("") if values.null_count else values

    @cached_property
    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The different texts, and each cell's place among them."""
        encoded = self.text.cast(pa.large_string()).dictionary_encode().combine_chunks()
        return encoded.dictionary, encoded.indices.to_numpy()

    def first_match(self, pattern: str) -> pa.ChunkedArray:
        """Which of the first cells do."""
        return pc.match_substring_regex(self.text[:_FIRST_CELLS], pattern)

    def sample(self) -> pa.Array:
        """The first distinct texts, folded, without those that mean missing."""
        return unless_missing(self.distinct[0][: _FIRST_CELLS + len(MISSING)]).drop_null()

    @cached_property
    def _present(self) -> pa.Array:
        return unless_missing(self.distinct[0])

    def _refuse_among_distinct(self, bad: pa.Array | np.ndarray, problem: str) -> None:
        self.refuse(np.flatnonzero(np.asarray(bad, bool)[self.distinct[1]]), problem)

    def _only_reading(self, readings: dict[str, np.ndarray], if_none: str, if_several: str) -> Numbers:
        """Of the distinct texts."""
        unread = {name: np.isnan(values) & np.asarray(self._present.is_valid()) for name, values in readings.items()}
        self._refuse_among_distinct(min(unread.values(), key=np.sum), if_none)
        fitting = [name for name in readings if not unread[name].any()]
        first, *others = [self.usual_notation] if self.usual_notation in fitting else fitting
        for other in others:
            self._refuse_among_distinct(np.abs(readings[first] - readings[other]) > 0, if_several)
        return Numbers(readings[first][self.distinct[1]], "" if others else first)

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """The quick way, for typed numbers and for text that a program would write. None for other text."""
        if not is_text(self.values.type):
            return self._cast(pa.float64(), "numbers").to_numpy()
        with suppress(pa.ArrowInvalid):
            return np.concatenate([np.empty(0), *on_threads(_parsed, self.values.chunks, len(self.values))])
        return None

    def numbers(self) -> Numbers:
        plain = self.plain_numbers
        numbers = (
            Numbers(plain) if plain is not None and not self._may_have_thousands_points(plain) else self._written()
        )
        self.refuse(np.flatnonzero(np.isinf(numbers.values)), "is not a finite number; a missing one is left blank")
        return numbers

    def _may_have_thousands_points(self, plain: np.ndarray) -> bool:
        """1.234 among whole numbers, where the decimal mark could be a comma."""
        if not is_text(self.values.type) or self.decimal != "auto":
            return is_text(self.values.type) and self.decimal == "comma"
        if not (self.table.may_have_decimal_commas or self.usual_notation == "comma"):
            return False
        return (
            pc.all(self.first_match(_THOUSANDS_POINTS)).as_py() and pc.any(pc.match_substring(self.text, ".")).as_py()
        )

    def _written(self) -> Numbers:
        if pc.all(pc.is_in(self._present.drop_null(), pa.array(TRUE + FALSE, self._present.type))).as_py():
            return self.booleans()
        readings = {
            mark: each for mark, each in number_readings(self._present).items() if self.decimal in (mark, "auto")
        }
        unclear = "could have a decimal mark or a thousands mark; give --decimal point or --decimal comma"
        return self._only_reading(readings, "is not a number like the others", unclear)

    def booleans(self) -> Numbers:
        if not is_text(self.values.type):
            return self.numbers()
        places = pc.index_in(self._present, pa.array(TRUE + FALSE, self._present.type))
        self._refuse_among_distinct(pc.and_(places.is_null(), self._present.is_valid()), "is neither true nor false")
        return Numbers(pc.less(places, len(TRUE)).cast(pa.float64()).to_numpy(zero_copy_only=False)[self.distinct[1]])

    def days(self) -> Numbers:
        """Since 1970, or of a duration."""
        days = as_days(self.values) if is_time(self.values.type) else iso_days(self.text)
        if days is not None:
            return Numbers(days)
        unclear = "could have the day or the month first; write dates as 2024-01-31"
        return self._only_reading(
            date_readings(self._present), "is not a date like the others, or like 2024-01-31", unclear
        )

    def lists(self, width: int | None = None) -> Numbers:
        """A row of numbers for each cell. In text, a list has brackets, and commas or spaces between its numbers."""
        lists = self.values
        if not is_list(lists.type):
            self.refuse(where(pc.match_substring(self.text, "...")), "is cut short, as NumPy prints a long array")
            inner = pc.utf8_trim(pc.replace_substring(self.text, ",", " "), "[]{} \r\n")
            lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(inner, ""), None, inner))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        width = width or max(1, int(np.bincount(lengths[lengths > 0], minlength=1).argmax()))
        self.refuse(np.flatnonzero((lengths != width) & (lengths > 0)), f"is not a list of {width} numbers")
        try:
            items = pc.list_flatten(lists).cast(pa.float64(), safe=False).to_numpy().reshape(-1, width)
        except pa.ArrowException as error:
            raise self.error(f"not lists of numbers ({error})") from error
        rows = np.full((len(lengths), width), np.nan)
        rows[lengths > 0] = items
        self.refuse(np.flatnonzero(np.isinf(rows).any(1)), "holds a number that is not finite")
        return Numbers(rows)


def _parsed(text: pa.Array) -> np.ndarray:
    is_blank = pc.binary_length(text).to_numpy(zero_copy_only=False) == 0
    text = pc.if_else(is_blank, None, text) if is_blank.any() else text
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
