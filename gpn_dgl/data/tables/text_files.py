"""Reads delimited text as people save it. Every cell stays text, so that no id or code is taken for a number."""

import codecs
import csv
import logging
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpn_dgl.data.tables.table import Table, least_byte, require_few_columns, where
from gpn_dgl.errors import GpnError
from gpn_dgl.memory import require_host_memory
from gpn_dgl.text import listed

log = logging.getLogger(__name__)

MAX_ROW_BYTES = 1 << 22
_SEPARATORS = "\t;|, "  # those that are rare within cells come first
_PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_FIRST_LINES = 50
_COMMENT = re.compile("[#%]( |$)")
_WITH_A_COMMA = re.compile(r"-?[\d.]+,\d+")
_NUMBER = re.compile(r" ?-?[\d.,]*\d")
_MEMORY_PER_BYTE = 3


@dataclass(frozen=True)
class Expectation:
    """Tests of a row's cells: whether it is the header that is sought, and whether it is data and no header at all."""

    is_header: Callable[[list[str]], bool]
    is_data: Callable[[list[str]], bool]


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    lines_above: int  # of the data
    has_header: bool
    is_padded: bool  # a space follows each separator


def read_text(path: Path, encoding: str, expected: Expectation) -> Table:
    try:
        layout = _layout(path, lines := _first_lines(path, encoding), expected)
        require_few_columns(str(path), len(layout.names))
        columns, blank_rows = _parsed(path, encoding, layout)
    except LookupError as error:
        raise GpnError(f"there is no encoding named {encoding!r}") from error
    except (UnicodeError, pa.ArrowInvalid) as error:
        if "straddl" in str(error):
            raise GpnError(
                f"{path} has a row of over {MAX_ROW_BYTES >> 20} MiB, or a quote that is not closed"
            ) from error
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise GpnError(
                f"{path} is not {encoding} text; save it as UTF-8, or give --encoding, such as cp1252"
            ) from error
        raise
    if layout.is_padded:
        columns = [pc.utf8_trim_whitespace(values) for values in columns]
    table = Table.of(str(path), layout.names, columns, layout.lines_above + 1)
    commas = layout.separator == ";" or any(
        _WITH_A_COMMA.fullmatch(cell) for line in lines for cell in _cells(line, layout.separator)
    )
    table = replace(
        table, left_out=(blank_rows,), is_of_text=True, may_have_decimal_commas=commas, has_header=layout.has_header
    )
    _refuse_swallowed_rows(table, layout.separator)
    return table


def _unpacked(file: pa.NativeFile, path: Path) -> pa.NativeFile:
    return pa.input_stream(file, _PACKINGS.get(path.suffix.lower()))


def _first_lines(path: Path, encoding: str) -> list[str]:
    with pa.OSFile(str(path)) as file, _unpacked(file, path) as stream:
        start = stream.read(MAX_ROW_BYTES)
        size = file.size() * len(start) / max(1, file.tell())
    require_host_memory(_MEMORY_PER_BYTE * size, f"reading {path}", "give it fewer columns, or use a larger host")
    text = codecs.getincrementaldecoder(encoding)().decode(start).removeprefix("\ufeff")
    lines = re.split("\r\n|\r|\n", text, maxsplit=_FIRST_LINES)
    if len(start) == MAX_ROW_BYTES and len(lines) == 1:
        raise GpnError(f"{path} has a row of over {MAX_ROW_BYTES >> 20} MiB")
    return lines[:-1] if len(start) == MAX_ROW_BYTES else lines[:_FIRST_LINES]


def _cells(line: str, separator: str) -> list[str]:
    """Quoted text is cut short, as the `csv` module has a limit on cells."""
    return next(csv.reader([re.sub(r'(?<=")([^"]{9999})[^"]+', r"\1", line)], delimiter=separator), [])


def _layout(path: Path, lines: list[str], expected: Expectation) -> _Layout:
    filled = {number: line for number, line in enumerate(lines) if line.strip(_SEPARATORS)}
    data = {number: line for number, line in filled.items() if not _COMMENT.match(line)}
    if not data:
        raise GpnError(f"{path} is empty")
    rows = {mark: {number: _cells(line, mark) for number, line in data.items()} for mark in _SEPARATORS}
    widths = {mark: Counter(map(len, reversed(rows[mark].values()))).most_common(1)[0][0] for mark in _SEPARATORS}
    if found := _named_header(filled, rows, widths, expected):
        number, mark, cells = found
    else:
        marks = _SEPARATORS.strip(" ") if re.search(r"\.[ct]sv", path.name.lower()) else _SEPARATORS
        number, mark = min(data), next((mark for mark in marks if widths[mark] > 1), "\t")
        if expected.is_data(cells := rows[mark][number]):
            return _Layout(mark, [str(place + 1) for place in range(len(cells))], number, False, _is_padded(cells))
        number, cells = next(row for row in rows[mark].items() if len(row[1]) >= widths[mark])
    if above := [line for place, line in data.items() if place < number]:
        log.info(f"{path}: the header is row {number + 1}; what stands above it is not read: {listed(above, 2)}")
    return _Layout(mark, cells, number + 1, True, _is_padded(cells))


def _named_header(
    lines: dict[int, str], rows: dict[str, dict[int, list[str]]], widths: dict[str, int], expected: Expectation
) -> tuple[int, str, list[str]] | None:
    """The number, separator and cells of the first row with the expected names. NumPy writes it as a comment."""
    candidates = []
    for mark in _SEPARATORS:
        full_rows = [number for number, cells in rows[mark].items() if len(cells) == widths[mark] and all(cells)]
        for number, line in lines.items():
            cells = rows[mark].get(number) or _cells(line[2:], mark)
            is_data = number > min(full_rows, default=number) and any(map(_NUMBER.fullmatch, cells))
            is_prose = (mark == " " and re.search(r"[\t;|,]", line)) or (
                number not in rows[mark] and len(cells) != widths[mark]
            )
            if not (is_data or is_prose) and expected.is_header(cells):
                candidates.append((number, mark, cells))

    def looks_like_a_title(candidate: tuple[int, str, list[str]]) -> tuple[bool, bool, int]:
        number, mark, cells = candidate
        return len(cells) == 1 or len(cells) != widths[mark], len(cells) == 1, number

    return min(candidates, key=looks_like_a_title, default=None)


def _is_padded(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def _parsed(path: Path, encoding: str, layout: _Layout) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns, and the places of the rows that were passed over."""
    names = [str(place) for place in range(len(layout.names))]
    blank: list[Any] = []
    ragged: list[Any] = []

    def judged(row: Any) -> str:
        (ragged if row.text.strip(_SEPARATORS) else blank).append(row)
        return "error" if ragged else "skip"

    def parse(carefully: bool) -> pa.Table:
        """The quick way fails on an odd row, and may on a line break in a cell. Threads do not know a row's number."""
        with pa.OSFile(str(path)) as file, _unpacked(file, path) as stream:
            return pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=not carefully,
                    block_size=MAX_ROW_BYTES,
                    skip_rows=layout.lines_above,
                    column_names=names,
                    encoding=encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=carefully,
                    ignore_empty_lines=False,
                    invalid_row_handler=judged if carefully else None,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )

    with suppress(pa.ArrowInvalid):
        return parse(carefully=False).columns, np.empty(0, np.int64)
    try:
        return parse(carefully=True).columns, np.array([row.number for row in blank], np.int64) - layout.lines_above - 1
    except pa.ArrowInvalid as error:
        if re.search("Empty CSV file|Could not skip initial", str(error)):
            return [pa.chunked_array([], pa.string())] * len(names), np.empty(0, np.int64)
        if not ragged:
            raise
    row = ragged[0]
    advice = f". Does a cell hold {layout.separator!r} without quotes?" * (row.actual_columns > row.expected_columns)
    raise GpnError(
        f"{path}, row {row.number}: {listed([row.text])} has {row.actual_columns} cell(s), and the table has "
        f"{row.expected_columns} columns{advice}"
    )


def _refuse_swallowed_rows(table: Table, separator: str) -> None:
    """A quote that is not closed makes the following rows one cell, which the parser accepts."""
    mark = re.escape(separator)
    whole_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(len(table.columns) - 1, 999)}}}[^\r\n{mark}]*($|[\r\n])"
    for name, values in table.columns.items():
        if least_byte(values) <= ord("\r") and len(bad := where(pc.match_substring_regex(values, whole_row))):
            raise table.error(name, bad[0], "holds what look like further rows; is a quote not closed?")
