"""The ids of the nodes, and the edges between them."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.table import blank_places, is_text
from gpn_dgl.data.topology import WEIGHT_RULE, bad_weights, require_few_nodes

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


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
        loose = IdIndex(_tidied(index.ids.cast(pa.large_string())))
        is_unique = np.append(np.bincount(loose.first_places, minlength=len(index.ids)) == 1, False)
        found = loose.find(_tidied(ids.take(unknown)))
        places[unknown] = np.where(is_unique[found], found, UNKNOWN)
    return places


def _tidied(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.utf8_trim_whitespace(pc.utf8_normalize(ids, "NFC"))


def read_edges(
    ends: list[Cells], weights: Cells | None, index: IdIndex, nodes_origin: str, drops_unknown: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Node numbers, 2 x E, and the weights."""
    edges, numbers = np.empty((2, len(ends[0].values)), np.int32), None
    for cells, places in zip(ends, edges, strict=True):
        places_of(cells.ids(), index, places)
    if weights:
        numbers = weights.numbers()
        weights.refuse(bad_weights(numbers), f"is no weight: {WEIGHT_RULE}")
    if edges.min(initial=0) != UNKNOWN:
        return edges, numbers
    known = (edges != UNKNOWN).all(0)
    first, count = int(known.argmin()), np.count_nonzero(~known)
    cells = ends[int(edges[0, first] != UNKNOWN)]
    cause = cells.table.error(cells.name, first, f"is not the id of a node in {nodes_origin}")
    if not drops_unknown or not known.any():
        advice = (
            f"--unknown-edges drop leaves out the {count:,} such edge(s)"
            if known.any()
            else "No edge joins two of its nodes"
        )
        raise type(cause)(f"{cause}. {advice}")
    log.warning(f"Dropped {count:,} of {len(known):,} edges for an unknown id. The first: {cause}")
    return edges[:, known], None if numbers is None else numbers[known]


def refuse_totals_row(cells: Cells, degrees: np.ndarray) -> None:
    """A spreadsheet's last row would pass for a node without edges."""
    if degrees[-1] == 1 and _TOTAL.fullmatch(str(cells.values[-1].as_py()).strip()):
        raise cells.table.error(
            cells.name, len(degrees) - 1, "looks like a row of totals, and not like a node; delete it"
        )
