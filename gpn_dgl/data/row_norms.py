"""The two norms of feature rows, in one pass and in float64, where neither huge nor tiny rows leave the range."""

from typing import NamedTuple

import numpy as np

from gpn_dgl.data.features import Features, stored_values
from gpn_dgl.jit import compiled


class RowNorms(NamedTuple):
    size: np.ndarray  # the sum of the magnitudes
    length: np.ndarray

    @classmethod
    def of(cls, features: Features) -> "RowNorms":
        """
        >>> [norm.tolist() for norm in RowNorms.of(np.array([[3, -4], [0, 0]]))]
        [[7.0, 0.0], [5.0, 0.0]]
        """
        rows, width = features.shape
        starts = np.arange(rows + 1) * width if isinstance(features, np.ndarray) else features.indptr.astype(np.int64)
        values = stored_values(features).ravel()
        return cls(*_norms(values.astype(np.promote_types(values.dtype, np.float32), copy=False), starts))


@compiled(fastmath={"reassoc", "contract"})
def _norms(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    norms = np.empty((2, len(starts) - 1))
    for row in range(len(starts) - 1):
        own, size, squares = values[starts[row] : starts[row + 1]], 0.0, 0.0
        for entry in range(len(own)):
            value = np.float64(own[entry])
            size, squares = size + abs(value), squares + value * value
        norms[0, row], norms[1, row] = size, np.sqrt(squares)
    return norms
