"""Prediction tables on disk."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import atomic


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv") or path.is_dir():
        raise GpnError(f"cannot write predictions to {path}: it must be a file that ends in .parquet or .csv")


def write_table(table: pa.Table, path: Path) -> None:
    require_table_name(path)
    with atomic(path) as partial:
        if path.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(table, partial)
        else:
            # Floats neither repeat nor compress, and trying takes most of the time.
            pyarrow.parquet.write_table(
                table, partial, use_dictionary=False, compression=None, write_page_checksum=True
            )


def read_table(path: Path) -> pa.Table:
    with reading(path), path.open("rb") as file:
        return pyarrow.parquet.ParquetFile(file, page_checksum_verification=True).read()
