"""Puts the features of all columns side by side."""

import numpy as np
import scipy.sparse as sp

from gpn_dgl.arrays import row_blocks
from gpn_dgl.data.features import SPARSE_BELOW, WIDE_FROM, Features, dense, stored_values
from gpn_dgl.data.tables.columns import Reading
from gpn_dgl.memory import require_host_memory
from gpn_dgl.threads import on_threads

_BLOCK_ROWS = 8192


def balanced(readings: list[Reading]) -> tuple[list[Reading], str | None]:
    """With the scaling that suits them, if the matrix would not show it.

    Many indicators are best scaled by row, as standardising would blow up the rare ones. Measurements beside them
    must then be standardised first, or an amount in cents would be all that a row holds.
    """
    measured = [bool(each.profile and each.profile.is_measurement) for each in readings]
    if not any(measured):
        return readings, None
    if sum(each.column.width for each in readings if not each.profile or each.profile.is_sparse) < WIDE_FROM:
        return readings, "standard"
    return [
        each._replace(column=each.profile.standardised()) if each.profile and is_measured else each
        for each, is_measured in zip(readings, measured, strict=True)
    ], "row"


def joined(blocks: list[Features]) -> Features:
    if len(blocks) == 1:
        return blocks[0]
    nodes, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    stored = sum(stored_values(block).size for block in blocks)
    if stored < SPARSE_BELOW * nodes * width:
        return sp.hstack(list(map(sp.csr_matrix, blocks)), "csr")
    require_host_memory(4 * nodes * width, f"{width:,} features for {nodes:,} nodes", "drop some columns")
    matrix = np.empty((nodes, width), np.float32)

    def fill(rows: slice) -> None:  # a few rows at a time, which stay in the cache
        np.concatenate([dense(block[rows]) for block in blocks], 1, out=matrix[rows])

    on_threads(fill, row_blocks(nodes, 1, _BLOCK_ROWS), nodes)
    return matrix
