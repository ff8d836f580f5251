import json
import shutil

import numpy as np
import pytest

import gpn_dgl
from gpn_dgl import GpnError, Graph
from gpn_dgl.parallel.partition import partition
from gpn_dgl.parallel.sharding import shards_for
from tests.support import arrays, assert_same_graph, graph_of, saved


def test_metis_finds_the_cut_between_two_cliques_and_prints_nothing(tmp_path, capfd):
    side = np.arange(40) % 2
    edges = np.hstack([np.nonzero(side[:, None] == side), [[0], [1]]])
    report = gpn_dgl.prepare(Graph.from_arrays(edges, np.ones(40)), tmp_path / "s", 2)["report"]
    assert (report["cut_edges"], report["shard_nodes"], report["node_imbalance"]) == (1, [20, 20], 1)
    assert report["cut_share"] == 1 / 381
    assert json.loads((tmp_path / "s" / "manifest.json").read_text())["report"] == report
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("shards", [1, 2, 3, 7])
@pytest.mark.parametrize(
    ("edges", "nodes"),
    [([], 10), ([[0], [1]], 2), ([[0] * 199, range(1, 200)], 200), ([[0], [1]], 50), (np.indices((15, 15)), 15)],
    ids=["no edges", "two nodes", "star", "one edge", "clique"],
)
def test_awkward_graphs_are_divided_evenly(edges, nodes, shards):
    owner = partition(Graph.from_arrays(np.reshape(edges, (2, -1)), np.ones(nodes)), shards)
    sizes = np.bincount(owner, minlength=shards)
    assert np.count_nonzero(sizes) == min(nodes, shards)
    assert sizes.max() <= max(np.ceil(nodes / shards), 1.05 * nodes / shards)


@pytest.mark.parametrize("x", [arrays()["x"], np.eye(120)], ids=["dense", "sparse"])
def test_a_worker_needs_only_its_own_features(tmp_path, x):
    graph = graph_of(arrays() | {"x": x})
    gpn_dgl.prepare(graph, tmp_path / "s", 2)
    shards = shards_for(tmp_path / "s", 2)
    assert_same_graph(shards.to_graph(), graph)
    shutil.rmtree(tmp_path / "s" / "shard-0")
    assert (shards.features(1) != graph.features[np.flatnonzero(shards.owner == 1)]).sum() == 0


@pytest.mark.usefixtures("empty_cache")
def test_cached_shards_follow_the_content_and_not_the_name(tmp_path):
    content = arrays()
    first = shards_for(saved(tmp_path / "g.npz", content), 2).arrays.path
    assert shards_for(saved(tmp_path / "copy.npz", content), 2).arrays.path == first
    assert shards_for(tmp_path / "g.npz", 3).info["shards"] == 3
    for name in ("x", "y", "edge_index", "test_idx"):
        changed = content | {name: content[name][1:] if name == "test_idx" else np.roll(content[name], 1)}
        assert_same_graph(shards_for(saved(tmp_path / "g.npz", changed), 2).to_graph(), graph_of(changed))


def test_a_damaged_or_newer_folder_is_refused(tmp_path):
    gpn_dgl.prepare(graph_of(arrays()), tmp_path / "s", 2)
    file, manifest = tmp_path / "s" / "shard-1" / "values.npy", tmp_path / "s" / "manifest.json"
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(GpnError, match=r"shard-1/values\.npy is truncated or damaged"):
        shards_for(tmp_path / "s", 2)
    manifest.write_text(manifest.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(GpnError, match="format version 3"):
        shards_for(tmp_path / "s", 2)


def test_prepare_overwrites_nothing(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(GpnError, match="already exists"):
        gpn_dgl.prepare("demo", tmp_path, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_features_changed_in_place_never_meet_old_shards():
    graph = graph_of(arrays())
    shards_for(graph, 2)
    graph.features[:50] += 100
    assert_same_graph(shards_for(graph, 2).to_graph(), graph)


@pytest.mark.parametrize("shards", [2, 5])
def test_the_cheap_partition_is_even_and_finds_planted_groups(tmp_path, monkeypatch, shards):
    monkeypatch.setattr("gpn_dgl.parallel.partition.METIS_MOST_EDGES", 0)
    monkeypatch.setattr("gpn_dgl.parallel.partition._BLOCK_ENTRIES", 999)
    content = arrays(3001, classes=shards, degree=10)  # four edges in five stay within a class
    graph = graph_of(content)
    report = gpn_dgl.prepare(graph, tmp_path / "s", shards)["report"]
    owner = shards_for(tmp_path / "s", shards).owner
    ends = graph.topology.adjacency().nonzero()
    assert report["cut_edges"] == np.count_nonzero(owner[ends[0]] != owner[ends[1]]) // 2
    assert max(report["shard_nodes"]) == -(-3001 // shards)
    assert report["cut_share"] < 0.25 * (1 - 1 / shards)
