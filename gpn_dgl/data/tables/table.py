"""A table that knows where its cells came from, so that a message can point at one."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.errors import GpnError, suggestion
from gpn_dgl.text import listed

MAX_COLUMNS = 1 << 16
UNNAMED = "Unnamed: "  # and its place, as pandas has it


def plain_name(name: str) -> str:
    """
    >>> plain_name(" Node-ID ")
    'node_id'
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def where(mask: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """The places of its true values."""
    return pc.indices_nonzero(mask).to_numpy().astype(np.int64) if len(mask) else np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Table:
    """`origin` is its file, or words for a frame. Its rows are numbered from `first_row`, with gaps for `left_out`."""

    origin: str
    columns: dict[str, pa.ChunkedArray]
    first_row: int
    left_out: tuple[np.ndarray, ...] = ()  # at each removal, the places of the rows that went
    is_of_text: bool = False
    may_have_decimal_commas: bool = False
    has_header: bool = True
    categorical: frozenset[str] = frozenset()  # the columns whose type says so

    @classmethod
    def of(cls, origin: str, names: list[str], columns: list[pa.ChunkedArray], first_row: int) -> "Table":
        require_few_columns(origin, len(names))
        named: dict[str, pa.ChunkedArray] = {}
        for place, (name, values) in enumerate(zip(names, columns, strict=True)):
            if (name := name.strip() or f"{UNNAMED}{place}") in named:
                raise GpnError(f"{origin} has two columns named {name!r}")
            named[name] = values.cast(pa.large_string()) if values.type in (pa.null(), pa.string_view()) else values
        if not named:
            raise GpnError(f"{origin} is empty")
        coded = {name: each.type for name, each in named.items() if pa.types.is_dictionary(each.type)}
        for name, kind in coded.items():
            named[name] = named[name].cast(
                pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
            )
        return cls(origin, named, first_row, categorical=frozenset(coded))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def without_empty_rows(self) -> "Table":
        first, *others = self.columns.values()
        empty = blank_places(first)
        for values in others:
            empty = empty[blank_places(values.take(empty))] if len(empty) else empty
        if not len(empty):
            return self
        kept = np.ones(len(self), bool)
        kept[empty] = False
        remaining = pa.table(self.columns).filter(kept)
        return replace(
            self, columns=dict(zip(self.columns, remaining.columns, strict=True)), left_out=(*self.left_out, empty)
        )

    def row_number(self, place: int) -> int:
        """As a spreadsheet shows it."""
        for gone in reversed(self.left_out):
            place += int(np.searchsorted(gone - np.arange(len(gone)), place, side="right"))
        return self.first_row + place

    def error(self, column: str, place: int, problem: str) -> GpnError:
        """`problem` goes on from the cell's value."""
        value = self.columns[column][int(place)].as_py()
        shown = (
            "an empty cell"
            if value in (None, "")
            else listed([value if isinstance(value, int | float) else str(value)])
        )
        return GpnError(f"{self.origin}, row {self.row_number(int(place))}, column {column!r}: {shown} {problem}")

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(plain_name(name), []).append(name)
        return found

    def find(self, *names: str | None) -> str | None:
        """The first of them that it has, as it spells it."""
        for name in filter(None, names):
            spellings = [name] if name in self.columns else self._by_plain_name.get(plain_name(name), [])
            if len(spellings) > 1:
                raise GpnError(f"{self.origin} has both {spellings[0]!r} and {spellings[1]!r}; rename one of them")
            if spellings:
                return spellings[0]
        return None

    def missing(self, name: str, advice: str) -> GpnError:
        hint = suggestion(name, self.columns) or f", only {listed(self.columns)}."
        return GpnError(f"{self.origin} has no column {name!r}{hint} {advice}")

    def named(self, typed: str, flag: str) -> str:
        """The column that a flag names, or else numbers from 1."""
        if found := self.find(typed):
            return found
        if typed.isdecimal() and 1 <= int(typed) <= len(self.columns):
            return list(self.columns)[int(typed) - 1]
        raise self.missing(typed, f"Check {flag}")

    def all_named(self, typed: Iterable[str], flag: str) -> set[str]:
        """Each may be a list with commas."""
        return {
            self.named(name.strip(), flag)
            for each in typed
            for name in ([each] if self.find(each) else each.split(","))
        }


def require_few_columns(origin: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise GpnError(
            f"{origin} has {count:,} columns; the limit is {MAX_COLUMNS:,}. Give wide features with --features"
        )


def blank_places(values: pa.ChunkedArray) -> np.ndarray:
    if not is_text(values.type):
        return where(pc.is_null(values, nan_is_null=True))
    if not values.null_count and pc.min(pc.binary_length(values)).as_py() and least_byte(values) > ord(" "):
        return np.empty(0, np.int64)
    return where(pc.or_(pc.equal(values, ""), pc.ascii_is_space(values)).fill_null(True))


def least_byte(text: pa.ChunkedArray) -> int:
    """Rules out spaces or line breaks at the speed of memory."""
    return min(
        (np.frombuffer(chunk.buffers()[2] or b"", np.uint8).min(initial=255) for chunk in text.chunks), default=255
    )
