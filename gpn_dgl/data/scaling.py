"""Feature scaling: chosen and fitted once, then saved with the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.features import WIDE_FROM, Features, as_array, dense, density, stored_values
from gpn_dgl.data.row_norms import RowNorms
from gpn_dgl.errors import GpnError

_FIT_BLOCK_VALUES = 1 << 22
_LARGEST = np.float32(1e15)  # far enough out to get no evidence, and the encoder cannot overflow


def suggested_scaling(features: Features) -> str:
    """Rows for word counts and the like, where standardising would blow up rare columns; else columns."""
    if sp.issparse(features):
        return "row"
    counts = features.shape[1] >= WIDE_FROM and stored_values(features).min() >= 0 and density(features) <= 0.5
    return "row" if counts else "standard"


def keeps_zeros(kind: str) -> bool:
    """And so leaves sparse features sparse."""
    return kind != "standard"


@dataclass(frozen=True, eq=False)
class FeatureScaling:
    """`unit` divides a row by its length, and `row` by the sum of its magnitudes. `binary-row` first sets non-zeros
    to 1. `standard` standardises each column and gives rows a mean squared length of 1, and `none` changes nothing.

    >>> FeatureScaling("row")(np.array([[1.0, 3.0], [0.0, 0.0]])).tolist()
    [[0.25, 0.75], [0.0, 0.0]]
    """

    kind: str
    mean: np.ndarray | None = None
    divisor: np.ndarray | None = None

    def __post_init__(self) -> None:
        fitted = self.kind == "standard" and self.mean is not None
        if not fitted and self.kind not in ("unit", "row", "binary-row", "none"):
            raise GpnError(
                f"scaling {self.kind!r} is not unit, row, binary-row or none; standard and auto need FeatureScaling.fit"
            )

    @classmethod
    def fit(
        cls, kind: str, features: Features, rows: np.ndarray, total: Callable[[Any], np.ndarray] = np.asarray
    ) -> "FeatureScaling":
        """Fits to `features[rows]`, for row numbers or a mask. `total` adds an array up over all workers."""
        features, rows = as_array(features), np.arange(features.shape[0])[as_array(rows)]
        if kind == "auto":
            kind = suggested_scaling(features)
        if kind != "standard":
            return cls(kind)
        blocks = np.array_split(rows, 1 + len(rows) * features.shape[1] // _FIT_BLOCK_VALUES)
        count = total(len(rows))
        mean = total(sum(dense(features[block]).sum(0, dtype=np.float64) for block in blocks)) / count
        deviation = np.sqrt(total(sum(np.square(dense(features[block]) - mean).sum(0) for block in blocks)) / count)
        constant = deviation <= np.maximum(1e-9 * np.abs(mean), 1e-30)
        # Longer rows would start the latent points far out, where there is no evidence and hardly any gradient.
        divisor = np.where(constant, 1, deviation) * np.sqrt(features.shape[1])
        return cls(kind, mean.astype(np.float32), divisor.clip(max=np.finfo(np.float32).max).astype(np.float32))

    def __call__(self, features: Features) -> Features:
        """Scaled float32 features. Only `standard` makes sparse features dense."""
        features = as_array(features)
        if self.kind in ("unit", "row", "binary-row"):
            features = features != 0 if self.kind == "binary-row" else features
            norms = RowNorms.of(features)
            return _divided(features, norms.length if self.kind == "unit" else norms.size)
        if self.kind == "standard":
            with np.errstate(over="ignore"):
                features = (dense(features) - self.mean) / self.divisor
        values = stored_values(features)
        values = np.clip(values, -_LARGEST, _LARGEST, out=np.empty(values.shape, np.float32))
        return _with_values(features, values) if sp.issparse(features) else values


def _divided(features: Features, norms: np.ndarray) -> Features:
    """Quotients are in float64, where neither huge nor tiny rows leave the range."""
    norms = np.where(norms, norms, 1)
    if isinstance(features, np.ndarray):
        return np.multiply(features, 1 / norms[:, None], out=np.empty(features.shape, np.float32))
    values = features.data / np.repeat(norms, np.diff(features.indptr))
    return _with_values(features, values.astype(np.float32))


def _with_values(features: sp.csr_matrix, values: np.ndarray) -> sp.csr_matrix:
    return sp.csr_matrix((values, features.indices, features.indptr), features.shape)
