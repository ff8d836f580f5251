"""Where a graph's tables are, and what the user says about their columns. Nothing here imports a table library."""

import os
from dataclasses import KW_ONLY, Field, dataclass, fields
from pathlib import Path
from typing import Any

from gpn_dgl.errors import GpnError
from gpn_dgl.rules import SHARE, TEXT, TEXTS, checked_by, one_of, option

NONE = "none"  # in place of a column's name
USUAL_NAMES = {
    "id": ("id", "node_id"),
    "label": ("label",),
    "split": ("split",),
    "src": ("src", "source"),
    "dst": ("dst", "target"),
    "weight": ("weight", "edge_weight"),
}
_TEXT_ENDINGS = [
    text + packing for text in (".csv", ".tsv", ".tab", ".txt") for packing in ("", ".gz", ".bz2", ".zst", ".lz4")
]
PARQUET_ENDINGS = (".parquet", ".pq")
_ENDINGS = (*_TEXT_ENDINGS, *PARQUET_ENDINGS)
LINQS_ENDINGS = {"nodes": ".content", "edges": ".cites"}  # of Cora and its kin, which have no header


def _option(default: Any, rule: Any, text: str) -> Any:
    return option(default, rule, "tables", text)


@dataclass(frozen=True, eq=False)
class Tables:
    """A graph as two tables. `nodes` is a folder that holds both; or each is a file, a DataFrame or an Arrow table.

    `features` is an array, or its file, with a row for each node. The keywords are the flags of `gpn-dgl train`.

    >>> Tables("accounts.csv", "transfers.csv", id_column="account", drop="notes").flags()
    ['--edges=transfers.csv', '--id-column=account', '--drop=notes']
    """

    nodes: Any
    edges: Any = None
    features: Any = None
    _: KW_ONLY
    id_column: str = _option("", TEXT, "the nodes' ids, if not in id")
    label_column: str = _option("", TEXT, "their labels, if not in label; a blank is unlabelled")
    split_column: str = _option("", TEXT, "train, valid or test, if not in split; none draws the split")
    src_column: str = _option("", TEXT, "one end of each edge, if not in src")
    dst_column: str = _option("", TEXT, "the other end, if not in dst")
    weight_column: str = _option("", TEXT, "the edges' weights, if not in weight; none ignores them")
    drop: tuple[str, ...] = _option((), TEXTS, "columns of the nodes that are not features")
    keep: tuple[str, ...] = _option(
        (), TEXTS, "columns to take as they are, though they look like a leak, free text or a shift"
    )
    categorical: tuple[str, ...] = _option((), TEXTS, "columns of codes, to be read as categories and not as numbers")
    unlabelled: tuple[str, ...] = _option((), TEXTS, "a label that means the same as a blank, such as unknown")
    train_share: float = _option(0.0, SHARE, "of the labelled nodes, in a drawn split; 0 is more the fewer they are")
    unknown_edges: str = _option("refuse", one_of("refuse", "drop"), "edges to an id that is not among the nodes")
    header: str = _option("auto", one_of("auto", "yes", "no"), "without one, columns are named 1, 2 and so on")
    decimal: str = _option("auto", one_of("auto", "point", "comma"), "the decimal mark, where numbers leave it open")
    encoding: str = _option("utf-8", TEXT, "of text files, such as cp1252 or utf-16")

    def __post_init__(self) -> None:
        vars(self).update(checked_by(OPTIONS, {name: getattr(self, name) for name in OPTIONS}))

    def located(self) -> tuple[Any, Any, Any]:
        """The nodes, edges and features, with those of a folder found. Each file exists."""
        nodes, edges, features = (
            Path(part).expanduser() if isinstance(part, str | os.PathLike) else part
            for part in (self.nodes, self.edges, self.features)
        )
        if isinstance(nodes, Path) and nodes.is_dir() and not is_table_file(nodes):
            folder, nodes = nodes, _required(nodes, "nodes")
            edges = _required(folder, "edges") if edges is None else edges
            features = _in_folder(folder, "features", (".npy", ".npz")) if features is None else features
        for part in (nodes, edges, features):
            if isinstance(part, Path) and not part.exists():
                raise GpnError(f"{part} does not exist")
        if isinstance(nodes, Path) and nodes.suffix.lower() == ".npz":
            raise GpnError(f"{nodes} is not a table, and the flags for tables do not apply to it")
        if edges is None:
            raise GpnError("the edges are missing: give them with --edges, or give a folder with nodes and edges")
        return nodes, edges, features

    def files(self) -> list[Path]:
        return [part for part in self.located() if isinstance(part, Path)]

    def flags(self) -> list[str]:
        """What follows DATA on the command line."""
        chosen = [(name, value) for name in ("edges", "features") if (value := getattr(self, name)) is not None]
        for name, about in OPTIONS.items():
            if (value := getattr(self, name)) != about.default:
                chosen += [(name, each) for each in (value if isinstance(value, tuple) else [value])]
        return [f"--{name.replace('_', '-')}={value}" for name, value in chosen]


OPTIONS: dict[str, Field[Any]] = {about.name: about for about in fields(Tables) if about.metadata}
FOR_TRAINING_ALONE = ("categorical", "unlabelled", "train_share")


def is_table_file(path: Path) -> bool:
    return path.name.lower().endswith((*_ENDINGS, *LINQS_ENDINGS.values()))


def as_tables(data: Any) -> Tables | None:
    """None if `data` is of another kind."""
    if isinstance(data, tuple) and len(data) == 2:
        return Tables(*data)
    if not isinstance(data, str | os.PathLike):
        return data if isinstance(data, Tables) else None
    path = Path(data).expanduser()
    holds_tables = path.is_dir() and any(_in_folder(path, name, _ENDINGS) for name in LINQS_ENDINGS)
    return Tables(path) if holds_tables or (is_table_file(path) and path.exists()) else None


def _required(folder: Path, name: str) -> Path:
    if found := _in_folder(folder, name, _ENDINGS):
        return found
    raise GpnError(f"{folder} has no {name}.csv, {name}.tsv or {name}.parquet, plain or as .gz, .bz2, .zst or .lz4")


def _in_folder(folder: Path, name: str, endings: tuple[str, ...]) -> Path | None:
    found = sorted(
        path
        for path in folder.iterdir()
        if path.name.lower() in [name + ending for ending in endings] or path.suffix == LINQS_ENDINGS.get(name)
    )
    if len(found) > 1:
        raise GpnError(f"{folder} has both {found[0].name} and {found[1].name}; keep one, or name the files")
    return found[0] if found else None
