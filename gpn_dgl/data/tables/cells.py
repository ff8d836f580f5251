"""What the cells of one column say: as ids, text, numbers, dates or lists. What is unclear is refused."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.data.tables.table import Table, is_text, where
from gpn_dgl.errors import GpnError
from gpn_dgl.threads import on_threads

MISSING = ["", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "nat", "-", "?"]  # among numbers, in any case
TRUE, FALSE = ["true", "yes", "t", "y", "1"], ["false", "no", "f", "n", "0"]
_LARGEST_EXACT = 2**53
_DAY_US = 86_400e6

_GROUPS = {"point": "[, ']", "comma": "[. ']"}
_NUMBERS = {
    name: rf"^[-+]?(([1-9]\d{{0,2}}({_GROUPS[name]}\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?$"
    for name, mark in {"point": r"\.", "comma": ","}.items()
}
_DATE_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d/%m/%Y", "%m/%d/%Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def folded(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Without what differs between two typings of one word: case, spaces around it, a full stop, the Unicode form."""
    return pc.utf8_lower(pc.utf8_rtrim(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), "."))


@dataclass(frozen=True, eq=False)
class Cells:
    """Numbers come as float64, with NaN for a missing one."""

    table: Table
    name: str
    decimal: str = "auto"
    advice: str = ""  # on a cell that is not a number

    @property
    def values(self) -> pa.ChunkedArray:
        return self.table.columns[self.name]

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """`bad` has the places of the cells with that problem, if there are any."""
        if len(bad):
            raise self.table.error(self.name, bad[0], problem + f" ({len(bad):,} such rows)" * (len(bad) > 1))

    def _cast(self, kind: pa.DataType, what: str) -> pa.ChunkedArray:
        try:
            return self.values.cast(kind, safe=False)
        except pa.ArrowException as error:
            raise GpnError(
                f"{self.table.origin}, column {self.name!r}: {self.values.type} cannot be read as {what}"
            ) from error

    def ids(self) -> pa.ChunkedArray:
        """Text, or int64 if that is what the table holds."""
        kind = self.values.type
        if pa.types.is_floating(kind):  # pandas makes floats of whole numbers that stood beside a blank
            numbers = self.numbers()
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
            numbers = self.plain_numbers
            values = pa.chunked_array([pa.array(numbers, from_pandas=True)])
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

    def _refuse_among_distinct(self, bad: pa.Array | np.ndarray, problem: str) -> None:
        self.refuse(np.flatnonzero(np.asarray(bad, bool)[self.distinct[1]]), problem)

    @cached_property
    def _present(self) -> pa.Array:
        """The distinct texts, folded, with null for those that mean missing."""
        text = pc.replace_substring(folded(self.distinct[0]), "−", "-")
        return pc.if_else(pc.is_in(text, pa.array(MISSING, text.type)), None, text)

    def sample(self, size: int) -> pa.Array:
        """Some of the distinct texts, folded, without those that mean missing."""
        text = folded(self.distinct[0][: size + len(MISSING)])
        return text.filter(pc.invert(pc.is_in(text, pa.array(MISSING, text.type))))

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """The quick way, for typed numbers and for text that a program would write. None for other text."""
        if not is_text(self.values.type):
            return self._cast(pa.float64(), "numbers").to_numpy()
        if self.decimal == "comma":
            return None
        with suppress(pa.ArrowInvalid):
            return np.concatenate([np.empty(0), *on_threads(_parsed, self.values.chunks, len(self.values))])
        return None

    def numbers(self) -> np.ndarray:
        numbers = self.plain_numbers
        if numbers is None or self._may_have_thousands_points(numbers):
            numbers = self._written_numbers()
        self.refuse(np.flatnonzero(np.isinf(numbers)), "is not a finite number; a missing one is left blank")
        return numbers

    def _may_have_thousands_points(self, numbers: np.ndarray) -> bool:
        """1.234 among whole numbers."""
        if not self.table.may_have_decimal_commas or self.decimal != "auto" or not (numbers % 1 > 0).any():
            return False
        return pc.all(pc.match_substring_regex(self.values[:1000], f"{_NUMBERS['comma']}|^$")).as_py()

    def _written_numbers(self) -> np.ndarray:
        text, marks = self._present, list(_NUMBERS) if self.decimal == "auto" else [self.decimal]
        if pc.all(pc.is_in(text.drop_null(), pa.array(TRUE + FALSE, text.type))).as_py():
            return self.booleans()
        fits = {mark: np.asarray(pc.match_substring_regex(text, _NUMBERS[mark]).fill_null(True)) for mark in marks}
        readings = [_number(text, mark) for mark in marks if fits[mark].all()]
        if not readings:
            self._refuse_among_distinct(~max(fits.values(), key=np.sum), f"is not a number{self.advice}")
        problem = "could have a decimal mark or a thousands mark; give --decimal point or --decimal comma"
        self._refuse_among_distinct(np.abs(readings[0] - readings[-1]) > 0, problem)
        return readings[0][self.distinct[1]]

    def booleans(self) -> np.ndarray:
        if not is_text(self.values.type):
            return self.numbers()
        places = pc.index_in(self._present, pa.array(TRUE + FALSE, self._present.type))
        self._refuse_among_distinct(pc.and_(places.is_null(), self._present.is_valid()), "is neither true nor false")
        return pc.less(places, len(TRUE)).cast(pa.float64()).to_numpy(zero_copy_only=False)[self.distinct[1]]

    def days(self) -> np.ndarray:
        """Since 1970."""
        if pa.types.is_date(self.values.type) or pa.types.is_timestamp(self.values.type):
            return _days(self.values)
        text = pc.utf8_upper(self._present)
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return _days(text.cast(pa.timestamp("us", zone)))[self.distinct[1]]
        iso = [f"%Y-%m-%d{time}" for time in ("", " %H:%M:%S", "T%H:%M:%S")]  # to point at the cell that is not
        readings = [_days(pc.strptime(text, form, "s", error_is_null=True)) for form in iso + _DATE_FORMATS]
        unread = [(np.isnan(days) | (days < -300_000)) & np.asarray(text.is_valid()) for days in readings]
        self._refuse_among_distinct(min(unread, key=np.sum), "is not a date like the others; write dates as 2024-01-31")
        whole = [days for days, bad in zip(readings, unread, strict=True) if not bad.any()]
        problem = "could have the day or the month first; write dates as 2024-01-31"
        self._refuse_among_distinct(np.abs(whole[0] - whole[-1]) > 0, problem)
        return whole[0][self.distinct[1]]

    def lists(self, width: int | None = None) -> np.ndarray:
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
            raise GpnError(f"{self.table.origin}, column {self.name!r}: not lists of numbers ({error})") from error
        rows = np.full((len(lengths), width), np.nan)
        rows[lengths > 0] = items
        self.refuse(np.flatnonzero(np.isinf(rows).any(1)), "holds a number that is not finite")
        return rows


def _parsed(text: pa.Array) -> np.ndarray:
    is_blank = pc.binary_length(text).to_numpy(zero_copy_only=False) == 0
    text = pc.if_else(is_blank, None, text) if is_blank.any() else text
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _number(text: pa.Array, mark: str) -> np.ndarray:
    digits = pc.replace_substring(pc.replace_substring_regex(text, _GROUPS[mark], ""), ",", ".")
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _days(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    microseconds = times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False).cast(pa.int64())
    return microseconds.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / _DAY_US
