"""Reads `.npz` files: the gnn-benchmark layout, and plain `edge_index`, `x` and `y` arrays."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.names import node_arrays, note_unread_weights
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.memory import free_host_memory, require_host_memory

_MAPPED_FROM_SHARE = 0.25  # of the free memory
_ZIP_LENGTHS_AT = 26  # in a member's local header: two 16-bit lengths, of the fields that come before the data


class NpzArrays(Mapping[str, np.ndarray]):
    """Reads an array when it is asked for, so that unused ones may hold pickles, which are never loaded."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path), ZipFile(path) as archive:
            self._members = {member.removesuffix(".npy").lower(): member for member in archive.namelist()}

    def __getitem__(self, name: str) -> np.ndarray:
        member = self._members[name]
        with reading(f"{name!r} in {self._path}"), ZipFile(self._path) as archive, archive.open(member) as file:
            entry = archive.getinfo(member)
            if entry.compress_type == ZIP_STORED and entry.file_size > _MAPPED_FROM_SHARE * free_host_memory():
                return self._mapped(file, entry)
            advice = "save it with numpy.savez, uncompressed, so that it can be read piece by piece"
            require_host_memory(entry.file_size, f"unpacking {name!r} in {self._path}", advice)
            try:
                return np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise GpnError(
                    f"{name!r} in {self._path} holds pickled objects, which are never loaded; save it as numbers"
                ) from error

    def _mapped(self, file: IO[bytes], entry: ZipInfo) -> np.ndarray:
        read_header = getattr(np.lib.format, f"read_array_header_{np.lib.format.read_magic(file)[0]}_0")
        shape, fortran_order, dtype = read_header(file)
        header_size = file.tell()
        if dtype.hasobject or header_size + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError("it is not an array of numbers")
        while file.read(1 << 22):  # checks the CRC
            pass
        name_and_extra = np.fromfile(self._path, "<u2", 2, offset=entry.header_offset + _ZIP_LENGTHS_AT)
        start = entry.header_offset + _ZIP_LENGTHS_AT + 4 + sum(name_and_extra.tolist()) + header_size
        return np.memmap(self._path, dtype, "r", start, shape, "F" if fortran_order else "C")

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def require(self, name: str) -> np.ndarray:
        if name not in self:
            raise GpnError(f"{self._path} has no array {name!r}; it has: {', '.join(self) or 'nothing'}")
        return self[name]


def read_npz(path: Path, labelled: bool = True) -> Graph:
    arrays = NpzArrays(path)
    features = _csr(arrays, "attr") if "attr_indptr" in arrays else None
    found = node_arrays(arrays, features, labelled=labelled)
    note_unread_weights(arrays)
    if "adj_indptr" not in arrays:
        return Graph.from_arrays(arrays.require("edge_index"), **found)
    adjacency = _csr(arrays, "adj")
    if adjacency.shape[:1] != found["features"].shape[:1]:
        raise GpnError(f"the adjacency matrix has the shape {adjacency.shape}, the features {found['features'].shape}")
    return Graph.from_arrays(np.stack(adjacency.nonzero()), **found)


def _csr(arrays: NpzArrays, prefix: str) -> sp.csr_matrix:
    data, indices, indptr, shape = (
        arrays.require(f"{prefix}_{part}") for part in ("data", "indices", "indptr", "shape")
    )
    try:
        matrix = sp.csr_matrix((data, indices, indptr), shape=tuple(shape))
        if len(outside := np.flatnonzero((indices < 0) | (indices >= matrix.shape[1]))):
            what = "an edge to node" if prefix == "adj" else "feature"
            raise ValueError(f"{what} {indices[outside[0]]} is out of range for the shape {matrix.shape}")
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise GpnError(f"the {prefix}_* arrays are not a valid CSR matrix: {error}") from error
    return matrix
