"""The two forms of a feature matrix, and the checks that every one passes."""

import mmap
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch

from gpn_dgl.errors import GpnError
from gpn_dgl.memory import require_host_memory

Features: TypeAlias = np.ndarray | sp.csr_matrix

SPARSE_BELOW = 0.1  # share of non-zeros under which a sparse product beats a dense one
WIDE_FROM = 32


def as_array(given: Any) -> Any:
    """Any tensor or nested list as a NumPy array, or as a SciPy CSR matrix if it is a sparse matrix."""
    if isinstance(given, torch.Tensor):
        given = given.detach().cpu()
        given = given.float() if given.dtype == torch.bfloat16 else given
        if given.layout != torch.strided and given.ndim == 2:
            entries = given.to_sparse_coo().coalesce()
            return sp.csr_matrix((entries.values().numpy(), tuple(entries.indices().numpy())), given.shape)
        return given.to_dense().numpy()
    return sp.csr_matrix(given) if sp.issparse(given) else np.asarray(given)


def validated_features(given: Any) -> Features:
    """Finite float32 features, sparse or dense by their content alone, so that the file's layout changes nothing."""
    given = as_array(given)
    if given.dtype.kind not in "biuf":
        raise GpnError(f"features must be real numbers, not {given.dtype}")
    if given.ndim == 1:
        given = given[:, None]
    if given.ndim != 2 or 0 in given.shape:
        raise GpnError(f"features must be a matrix with a row for each node, but their shape is {given.shape}")

    if isinstance(given, np.ndarray) and not (given.dtype == np.float32 and given.flags.c_contiguous):
        require_host_memory(4 * given.size, "converting the features", "save them as float32, in C order")
    with np.errstate(over="ignore"):
        features = given.astype(np.float32, copy=sp.issparse(given))
    if sp.issparse(features):
        features.sum_duplicates()
        features.eliminate_zeros()
    _require_finite(features, given)

    if features.shape[1] >= WIDE_FROM and density(features) < SPARSE_BELOW:
        return sp.csr_matrix(features)
    return np.ascontiguousarray(dense(features))


def _require_finite(features: Features, given: Any) -> None:
    values = stored_values(features)
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        return
    bad = np.flatnonzero(~np.isfinite(values))
    if sp.issparse(features):
        entries = sp.coo_matrix(features)
        node, column = entries.row[bad[0]], entries.col[bad[0]]
    else:
        node, column = divmod(bad[0], features.shape[1])
    value = given[node, column]
    problem = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"too large for float32 ({value:g})"
    raise GpnError(f"feature {column} of node {node} is {problem}; {len(bad):,} feature value(s) are not finite")


def is_mapped(features: Features) -> bool:
    """Whether they lie in a file."""
    base: Any = features
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, mmap.mmap)


def stored_values(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.data


def dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def density(features: Features) -> float:
    return int(np.count_nonzero(stored_values(features))) / (features.shape[0] * features.shape[1])


def feature_parts(features: Features) -> dict[str, np.ndarray]:
    """The arrays that make up `features`."""
    if isinstance(features, np.ndarray):
        return {"values": features}
    return {"values": features.data, "indices": features.indices, "indptr": features.indptr}
