"""A file, a DataFrame or an Arrow table becomes a `Table`."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from gpn_dgl.data.tables.source import PARQUET_ENDINGS
from gpn_dgl.data.tables.table import Table, require_few_columns
from gpn_dgl.data.tables.text_files import Expectation, read_text
from gpn_dgl.data.topology import require_few_nodes
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.memory import require_host_memory

_OTHER_FORMATS = (
    ".xlsx",
    ".xls",
    ".ods",
    ".zip",
    ".xz",
    ".7z",
    ".json",
    ".jsonl",
    ".pkl",
    ".pickle",
    ".npy",
    ".feather",
)
_BYTES_PER_CELL = 12


def opened(source: Any, what: str, encoding: str, expected: Expectation) -> Table:
    """`what` is "nodes" or "edges"."""
    if not isinstance(source, Path):
        table = _of_frame(source, f"the table of {what}")
    elif source.suffix.lower() in _OTHER_FORMATS:
        raise GpnError(
            f"cannot read {source}: save it as CSV, TSV or Parquet. Text may be packed as .gz, .bz2, .zst or .lz4"
        )
    else:
        with reading(source):
            is_parquet = source.suffix.lower() in PARQUET_ENDINGS
            table = _of_parquet(source, what) if is_parquet else read_text(source, encoding, expected)
    return table.without_empty_rows()


def _of_parquet(path: Path, what: str) -> Table:
    """A folder of parts, as Spark writes it, is one table."""
    dataset = pyarrow.parquet.ParquetDataset(path)
    parts = [fragment.metadata for fragment in dataset.fragments]
    require_few_columns(str(path), len(dataset.schema))
    rows = sum(part.num_rows for part in parts)
    require_few_nodes(rows if what == "nodes" else 0)
    stored = sum(part.row_group(group).total_byte_size for part in parts for group in range(part.num_row_groups))
    needed = max(2 * stored, _BYTES_PER_CELL * rows * len(dataset.schema))
    require_host_memory(needed, f"reading {path}", "give it fewer columns, or use a larger host")
    table = dataset.read()
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    return Table.of(str(path), table.column_names, table.columns, first_row=1)


def _of_frame(frame: Any, origin: str) -> Table:
    """Rows are numbered as `iloc` has them."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        named = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
        names, columns = [str(name) for name, _ in named], [_of_series(values) for _, values in named]
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        names, columns = table.column_names, table.columns
    else:
        raise GpnError(f"{origin} must be a file, a DataFrame or an Arrow table, not {type(frame).__name__}")
    return Table.of(origin, names, columns, first_row=0)


def _of_series(series: Any) -> pa.ChunkedArray:
    is_categorical = hasattr(series.dtype, "categories")
    series = series.astype(object) if is_categorical or hasattr(series, "sparse") else series
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers among text, as a spreadsheet gives them, or intervals
        values = pa.array(series.astype("string"), from_pandas=True)
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return values.dictionary_encode() if is_categorical and values.null_count < len(values) else values
