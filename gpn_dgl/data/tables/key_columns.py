"""Finds a table's header, and its columns that are not features: id, label, split, src, dst and weight."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.tables.node_ids import places_of
from gpn_dgl.data.tables.opening import opened
from gpn_dgl.data.tables.source import LINQS_ENDINGS, NONE, USUAL_NAMES, Tables
from gpn_dgl.data.tables.table import Table, plain_name
from gpn_dgl.data.tables.text_files import Expectation
from gpn_dgl.errors import GpnError

_WITHOUT_HEADER = {"id": 0, "label": -1, "src": 0, "dst": 1}


@dataclass(frozen=True, eq=False)
class KeyColumns:
    """A column has the name that the user typed; or else that in a model's `saved` schema, or a usual one."""

    source: Tables
    saved: Schema

    def typed(self, role: str) -> str:
        return getattr(self.source, f"{role}_column")

    def names(self, role: str) -> list[str]:
        untyped = filter(None, [self.saved.key_columns.get(role), *USUAL_NAMES[role]])
        return [self.typed(role)] if self.typed(role) else list(untyped)

    def found(self, table: Table, role: str) -> str | None:
        if typed := self.typed(role):
            return None if typed == NONE and not table.find(NONE) else table.named(typed, f"--{role}-column")
        if found := table.find(*self.names(role)):
            return found
        place = _WITHOUT_HEADER.get(role, len(table.columns))
        return list(table.columns)[place] if not table.has_header and place < len(table.columns) else None

    def required(self, table: Table, role: str) -> str:
        if found := self.found(table, role):
            return found
        headless = ", or give --header no if the first row is data" * (role == "id" and table.is_of_text)
        raise table.missing(self.names(role)[0], f"Name it with --{role}-column{headless}")

    def weight(self, table: Table) -> str | None:
        """Unless the user says otherwise, new edges are weighted just if those of training were."""
        if self.typed("weight"):
            return self.found(table, "weight")
        if "weight" in self.saved.key_columns:
            if (name := self.saved.key_columns["weight"]) and not self.found(table, "weight"):
                advice = "The model was trained with those weights; give --weight-column, or none to do without"
                raise table.missing(name, advice)
            return name and self.found(table, "weight")
        if not table.has_header and len(table.columns) > 2:
            raise GpnError(
                f"{table.origin} has {len(table.columns)} columns and no header. If the first two are the edges' ends, "
                "give --weight-column 3 or none; else give --src-column and --dst-column too"
            )
        return self.found(table, "weight")

    def opened_nodes(self, nodes: Any) -> Table:
        header = self.source.header
        is_linqs = isinstance(nodes, Path) and nodes.suffix == LINQS_ENDINGS["nodes"]
        may_have_none = header == "no" or (header == "auto" and (is_linqs or not self.saved.has_header))
        expected = Expectation(lambda cells: header != "no" and self._is_named_in(cells, "id"), lambda _: may_have_none)
        return opened(nodes, "nodes", self.source.encoding, expected)

    def opened_edges(self, edges: Any, index: IdIndex) -> Table:
        def is_header(cells: list[str]) -> bool:
            return self._is_named_in(cells, "src") and self._is_named_in(cells, "dst")

        expected = Expectation(is_header, partial(self._is_an_edge, edges, index))
        return opened(edges, "edges", self.source.encoding, expected)

    def _is_named_in(self, cells: list[str], role: str) -> bool:
        """A number in a row may as well be data."""
        wanted = {plain_name(name) for name in self.names(role)}
        return any(plain_name(cell) in wanted for cell in cells if not cell.isdecimal())

    def _is_an_edge(self, file: Path, index: IdIndex, cells: list[str]) -> bool:
        """Of a first row that lacks the names."""
        if self.source.header == "auto" and ".csv" in file.name.lower() and cells == list(map(str, range(len(cells)))):
            if not (self.typed("src") or self.saved.is_of_tables):
                raise GpnError(
                    f"{file}: the first row, {','.join(cells)}, could be an edge or pandas' header. Give "
                    "--src-column 1 --dst-column 2 for an edge, or --src-column 0 --dst-column 1 for a header"
                )
            return "0" not in (self.names("src")[0], self.names("dst")[0])
        return self.source.header != "yes" and all(cells[:2]) and (places_of(pa.array(cells), index) != UNKNOWN).any()
