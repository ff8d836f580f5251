"""Node ids and labels: the checks on those that are numbers, and the stored form of users' own ids."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpn_dgl.arrays import ArrayFolder
from gpn_dgl.errors import GpnError

UNLABELLED = -1


def node_ids(given: np.ndarray, nodes: int, what: str) -> np.ndarray:
    """`given` as 32-bit node ids. Its last axis counts the things that a message calls `what`."""
    if given.dtype.kind not in "iuf":
        raise GpnError(f"each {what} must be given by node numbers, not as {given.dtype}")
    if given.dtype.kind != "f" and given.min(initial=0) >= 0 and given.max(initial=0) < nodes:
        return given.astype(np.int32, copy=False)
    bad = (given < 0) | (given >= nodes)
    if given.dtype.kind == "f":
        bad |= given != np.floor(given)
    if bad.any():
        first = tuple(np.argwhere(bad.T)[0][::-1])
        raise GpnError(
            f"{what} {first[-1]} names node {given[first]}, which is out of range: "
            f"the features describe nodes 0 to {nodes - 1}"
        )
    return given.astype(np.int32)


def id_parts(ids: pa.Array | None) -> dict[str, np.ndarray]:
    """The arrays that make up `ids`: whole numbers, or text as Arrow holds it."""
    if ids is None or pa.types.is_integer(ids.type):
        return {} if ids is None else {"ids": ids.to_numpy()}
    _, offsets, content = ids.buffers()
    kind = np.int64 if pa.types.is_large_string(ids.type) else np.int32
    starts = np.frombuffer(offsets, kind, len(ids) + 1, ids.offset * kind().itemsize).astype(np.int64)
    return {"ids": np.frombuffer(content or b"", np.uint8)[starts[0] : starts[-1]], "id_offsets": starts - starts[0]}


def ids_from(arrays: ArrayFolder | dict[str, np.ndarray]) -> pa.Array | None:
    if (ids := arrays.get("ids")) is None or (offsets := arrays.get("id_offsets")) is None:
        return None if ids is None else pa.array(ids)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(ids))


def validated_labels(given: Any, nodes: int) -> np.ndarray:
    """One whole number a node. NaN and negative numbers become `UNLABELLED`."""
    if given is None:
        return np.full(nodes, UNLABELLED, np.int64)
    labels = np.asarray(given)
    if labels.shape not in ((nodes,), (nodes, 1)):
        raise GpnError(f"labels must be one class for each of the {nodes:,} nodes, but their shape is {labels.shape}")
    if labels.dtype.kind not in "biuf":
        raise GpnError(f"labels must be class numbers, not {labels.dtype}")
    labels = labels.ravel()
    known = labels >= 0
    if labels.dtype.kind in "uf":
        wide = labels.astype(np.float64)
        bad = np.flatnonzero(known & ((wide != np.floor(wide)) | (wide >= 2.0**63)))
        if len(bad):
            raise GpnError(f"the label of node {bad[0]} is {labels[bad[0]]}, which is not a class number")
    result = np.full(nodes, UNLABELLED, np.int64)
    result[known] = labels[known]
    return result
