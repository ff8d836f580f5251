"""Finds the reader for whatever the user gave."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from gpn_dgl.data.datasets import loader_for, loaders
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.npz import read_npz
from gpn_dgl.data.ogb_folder import read_ogb_folder
from gpn_dgl.data.pyg import from_pyg, is_pyg
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.shards import prepared_shards
from gpn_dgl.data.tables.source import Tables, as_tables
from gpn_dgl.errors import GpnError, reading, suggestion

if TYPE_CHECKING:
    from dgl import DGLGraph

Data: TypeAlias = Union[str, os.PathLike[str], Tables, tuple[Any, Any], Graph, "DGLGraph"]

_DGL_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")


def read_graph(data: Data, saved: Schema | None = None) -> Graph:
    """Any DATA as one validated graph: a name, tables, a file, an OGB or prepared folder, or a graph of DGL or PyG.

    Data that a model is to score is read by its `saved` schema, and without labels.

    >>> read_graph("demo").features.shape
    (2000, 300)
    """
    if isinstance(data, Graph):
        return data
    if prepared := prepared_shards(data):
        return prepared.to_graph()
    if tables := as_tables(data):
        from gpn_dgl.data.tables.read import read_tables

        return read_tables(tables, saved)
    if isinstance(data, str | os.PathLike):
        return _read_path(Path(data).expanduser(), saved is None)
    if is_pyg(data):
        return from_pyg(data, saved is None)

    import dgl  # takes a second, which only DGL's own formats need to spend

    from gpn_dgl.data.dgl_graphs import from_dgl

    if not isinstance(data, dgl.DGLGraph):
        raise GpnError(
            f"data must be a name, a path, (nodes, edges), a gpn_dgl.Tables or Graph, a DGLGraph or a PyG Data, "
            f"not {type(data).__name__}"
        )
    return from_dgl(data, saved is None)


def _read_path(path: Path, labelled: bool) -> Graph:
    if path.is_file():
        return _read_file(path, labelled)
    if (path / "raw").is_dir():
        return read_ogb_folder(path, labelled)
    return named_graph(path)()


def named_graph(path: Path) -> Callable[[], Graph]:
    """The loader for what is neither a file nor an OGB folder."""
    if load := loader_for(str(path)):
        return load
    if path.is_dir():
        raise GpnError(
            f"{path} has no tables named nodes and edges, and is neither an OGB folder (it has no raw/) nor a folder "
            "that `gpn-dgl prepare` wrote. Give tables of other names as NODES_FILE --edges EDGES_FILE"
        )
    raise GpnError(f"{path} does not exist and is not the name of a graph{suggestion(str(path), loaders())}")


def _read_file(path: Path, labelled: bool) -> Graph:
    with reading(path), path.open("rb") as file:
        start = file.read(len(_DGL_MAGIC))
    if start == _DGL_MAGIC:
        from gpn_dgl.data.dgl_graphs import read_dgl_file

        return read_dgl_file(path, labelled)
    if path.suffix.lower() == ".npz" or start.startswith(b"PK"):
        return read_npz(path, labelled)
    raise GpnError(f"{path} is neither an .npz file nor a file from dgl.save_graphs; a table of nodes needs --edges")
