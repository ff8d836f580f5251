"""The column of the nodes' ids, and finding other ids in it."""

import re

import numpy as np
import pyarrow as pa

from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.spelling import trimmed
from gpn_dgl.data.tables.table import blank_places, is_text
from gpn_dgl.data.topology import require_few_nodes

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_LAST_ROWS = 4


def indexed_ids(cells: Cells) -> IdIndex:
    require_few_nodes(len(cells.values))
    ids = cells.ids()
    if is_text(ids.type):
        cells.refuse(blank_places(ids), "is no id, and every node needs one")
        ids = ids.cast(pa.large_string())
    index = IdIndex(ids.combine_chunks())
    if len(repeats := np.flatnonzero(index.first_places != np.arange(len(ids)))):
        cells.refuse(repeats, f"is also the id of row {cells.table.row_number(int(index.first_places[repeats[0]]))}")
    return index


def places_of(ids: pa.Array | pa.ChunkedArray, index: IdIndex, out: np.ndarray | None = None) -> np.ndarray:
    """An id that no node has exactly may be one node's but for the spaces around it, or for its Unicode form."""
    places = index.find(ids, out)
    if places.min(initial=0) == UNKNOWN and is_text(ids.type):
        unknown = np.flatnonzero(places == UNKNOWN)
        loose = IdIndex(trimmed(index.ids.cast(pa.large_string())))
        is_unique = np.append(np.bincount(loose.first_places, minlength=len(index.ids)) == 1, False)
        found = loose.find(trimmed(ids.take(unknown)))
        places[unknown] = np.where(is_unique[found], found, UNKNOWN)
    return places


def refuse_totals_rows(cells: Cells, degrees: np.ndarray) -> None:
    """A spreadsheet's last rows would pass for nodes without edges."""
    for node in range(len(degrees))[-_LAST_ROWS:]:
        if degrees[node] == 1 and _TOTAL.fullmatch(str(cells.values[node].as_py()).strip()):
            raise cells.table.error(cells.name, node, "looks like a row of totals, and not like a node; delete it")
