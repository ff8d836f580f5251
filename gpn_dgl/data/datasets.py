"""Graphs that load by name."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpn_dgl.data.demo import demo_graph
from gpn_dgl.data.download import downloaded
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.npz import read_npz
from gpn_dgl.data.ogb_folder import ogb_catalogue, read_ogb_folder
from gpn_dgl.data.planetoid import read_planetoid
from gpn_dgl.errors import GpnError

_GRAPH2GAUSS = "https://github.com/abojchevski/graph2gauss/raw/master/data"
_GNN_BENCHMARK = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_NPZ_URLS = {
    "cora-ml": f"{_GRAPH2GAUSS}/cora_ml.npz",
    "citeseer-full": f"{_GRAPH2GAUSS}/citeseer.npz",
    "pubmed-full": f"{_GRAPH2GAUSS}/pubmed.npz",
    "amazon-photos": f"{_GNN_BENCHMARK}/amazon_electronics_photo.npz",
    "amazon-computers": f"{_GNN_BENCHMARK}/amazon_electronics_computers.npz",
    "coauthor-cs": f"{_GNN_BENCHMARK}/ms_academic_cs.npz",
    "coauthor-physics": f"{_GNN_BENCHMARK}/ms_academic_phy.npz",
}


def _npz(name: str) -> Graph:
    return read_npz(downloaded(name, _NPZ_URLS[name]) / Path(_NPZ_URLS[name]).name)


def _planetoid(name: str) -> Graph:
    return read_planetoid(downloaded(name, f"https://data.dgl.ai/dataset/{name}.zip"), name)


def _ogb(name: str) -> Graph:
    entry = ogb_catalogue()[name]
    if entry["is hetero"] == "True":
        raise GpnError(f"{name} has several node types, which is not supported")
    if entry["num tasks"] != "1":
        raise GpnError(f"{name} has several labels for each node, which is not supported")
    return read_ogb_folder(downloaded(name, entry["url"].replace("http://", "https://")) / entry["download_name"])


def loaders() -> dict[str, Callable[[], Graph]]:
    return {
        "demo": demo_graph,
        **{name: partial(_npz, name) for name in _NPZ_URLS},
        **{name: partial(_planetoid, name) for name in ("citeseer", "pubmed")},
        **{name: partial(_ogb, name) for name in ogb_catalogue()},
    }


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def loader_for(spelling: str) -> Callable[[], Graph] | None:
    """Letter case, hyphens and underscores do not matter: `CoraML` is `cora-ml`."""
    return next((load for name, load in loaders().items() if _letters(name) == _letters(spelling)), None)
