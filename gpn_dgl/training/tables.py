"""Prediction tables on disk."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpn_dgl.data.tables.table import is_text
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import atomic

_FORMULA = r"^'*(\s*[-=+@＝＋－＠]|[\t\r])"  # also after apostrophes, so that removing one undoes the change


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv") or path.is_dir():
        raise GpnError(f"cannot write predictions to {path}: it must be a file that ends in .parquet or .csv")


def write_table(blocks: Iterator[pa.Table], path: Path) -> int:
    """Writes one or more blocks of rows as they arrive, and returns the number of rows."""
    require_table_name(path)
    first, rows = next(blocks), 0
    with atomic(path) as partial, _writer(partial, path.suffix.lower(), first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(_without_formulas(block) if path.suffix.lower() == ".csv" else block)
            rows += len(block)
    return rows


def _without_formulas(table: pa.Table) -> pa.Table:
    """An apostrophe makes a spreadsheet take a cell as text. Negative numbers need none."""
    for place, text in enumerate(table.columns):
        if is_text(text.type) and pc.any(is_formula := pc.match_substring_regex(text, _FORMULA)).as_py():
            is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"))
            text = pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
            table = table.set_column(place, table.field(place), text)
    return table


def _writer(path: Path, suffix: str, schema: pa.Schema) -> pyarrow.csv.CSVWriter | pyarrow.parquet.ParquetWriter:
    if suffix == ".csv":
        return pyarrow.csv.CSVWriter(path, schema)
    # Floats neither repeat nor compress, and trying takes most of the time.
    return pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False, compression=None, write_page_checksum=True)


def read_table(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """In the blocks in which it was written."""
    with reading(path), pa.OSFile(str(path)) as file:  # Arrow's threads may free a Python file too late, at exit
        table = pyarrow.parquet.ParquetFile(file, page_checksum_verification=True)
        for block in range(table.num_row_groups):
            yield table.read_row_group(block, columns)
