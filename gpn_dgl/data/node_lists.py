"""Finds the nodes that a user asks about."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.node_ids import places_of
from gpn_dgl.data.tables.opening import opened
from gpn_dgl.data.tables.source import USUAL_NAMES, is_table_file
from gpn_dgl.data.tables.table import plain_name
from gpn_dgl.data.tables.text_files import Expectation
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.text import listed

NodeList: TypeAlias = str | os.PathLike[str] | Iterable[Any]


class NodeFinder:
    """Without `ids`, a node is known by its number."""

    def __init__(self, ids: pa.Array | None, nodes: int, advice: str = "") -> None:
        self._advice = advice  # for an id that is not found
        self.ids = pa.array(np.arange(nodes)) if ids is None else ids

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.ids.cast(pa.large_string()))

    def find(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Their places, or `UNKNOWN`."""
        return self._index.find(ids.cast(pa.large_string()))

    def places(self, wanted: list[str]) -> np.ndarray:
        places = places_of(pa.array(wanted, pa.large_string()), self._index)
        if len(unknown := np.flatnonzero(places == UNKNOWN)):  # our own CSV files put an apostrophe before some
            places[unknown] = self.find(pa.array([wanted[place].removeprefix("'") for place in unknown]))
        if len(unknown := np.flatnonzero(places == UNKNOWN)):
            raise GpnError(
                f"the graph has no node {listed([wanted[place] for place in unknown], 5)}; "
                f"its ids are like {listed(self.ids[:3].to_pylist())}{self._advice}"
            )
        return places.astype(np.int64)


def listed_ids(given: NodeList, id_column: str | None) -> list[str]:
    """From the ids themselves, a table with a column of them, a file with one on each line, or text with commas."""
    names = [*filter(None, [id_column]), *USUAL_NAMES["id"]]
    if hasattr(given, "columns"):
        ids = _of_table(given, names)
    elif not isinstance(given, str | os.PathLike):
        ids = list(map(str, given if isinstance(given, Iterable) else [given]))
    elif not os.path.isfile(path := Path(given).expanduser()):  # noqa: PTH113 (Path refuses a long list of ids)
        if is_table_file(path) or not isinstance(given, str):
            raise GpnError(f"{path} does not exist")
        ids = given.split(",")
    elif is_table_file(path) and path.suffix.lower() != ".txt":
        ids = _of_table(path, names)
    else:
        with reading(path):
            ids = [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    if not ids:
        raise GpnError("the list of nodes is empty")
    return ids


def _of_table(source: Any, names: list[str]) -> list[str]:
    headers = {plain_name(name) for name in names if not name.isdecimal()}
    expected = Expectation(lambda cells: not headers.isdisjoint(map(plain_name, cells)), lambda cells: len(cells) == 1)
    table = opened(source, "nodes", "utf-8", expected)
    if not (name := table.find(*names) if len(table.columns) > 1 else next(iter(table.columns))):
        raise table.missing(names[0], "It is to hold the nodes' ids")
    return Cells(table, name).ids().cast(pa.large_string()).to_pylist()
