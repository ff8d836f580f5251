"""The rows of the table of edges, as node numbers and weights."""

import logging

import numpy as np

from gpn_dgl.data.id_index import UNKNOWN, IdIndex
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.node_ids import places_of
from gpn_dgl.data.topology import WEIGHT_RULE, bad_weights
from gpn_dgl.errors import GpnError

log = logging.getLogger(__name__)


def read_edges(
    ends: list[Cells], weights: Cells | None, index: IdIndex, nodes_origin: str, drops_unknown: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Node numbers, 2 x E, and the weights."""
    edges, numbers = np.empty((2, len(ends[0].values)), np.int32), None
    for cells, places in zip(ends, edges, strict=True):
        places_of(cells.ids(), index, places)
    if weights:
        numbers = weights.numbers().values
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
        raise GpnError(f"{cause}. {advice}")
    log.warning(f"Dropped {count:,} of {len(known):,} edges for an unknown id. The first: {cause}")
    return edges[:, known], None if numbers is None else numbers[known]
