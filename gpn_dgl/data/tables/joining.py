"""Puts the features of all columns side by side."""

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.features import SPARSE_BELOW, WIDE_FROM, Features, dense, stored_values
from gpn_dgl.data.tables.columns import Reading
from gpn_dgl.memory import require_host_memory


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
    require_host_memory(8 * nodes * width, f"{width:,} features for {nodes:,} nodes", "drop some columns")
    return np.concatenate(list(map(dense, blocks)), 1)
