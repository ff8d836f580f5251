from pathlib import PurePath

import numpy as np
import pytest

import gpn_dgl
from gpn_dgl import GpnError, read_graph
from gpn_dgl.data.schema import NO_SCHEMA
from gpn_dgl.data.split import Role
from tests.data import formats
from tests.support import arrays, assert_same_graph, frames, graph_of, saved, written

SPLIT = {name: value for name, value in arrays().items() if name.endswith("_idx")}


def prepared(folder, content):
    gpn_dgl.prepare(graph_of(content), folder / "shards", 3)
    return folder / "shards"


WRITERS = {
    "npz": lambda folder, content: saved(folder / "g.npz", content),
    "npz in upper case": lambda folder, content: saved(folder / "g.npz", {k.upper(): v for k, v in content.items()}),
    "gnn-benchmark": lambda folder, content: saved(folder / "g.npz", formats.gnn_benchmark(content) | SPLIT),
    "ogb csv": lambda folder, content: formats.ogb_folder(folder / "g", content),
    "ogb binary": lambda folder, content: formats.ogb_folder(folder / "g", content, binary=True),
    "dgl file": lambda folder, content: formats.dgl_file(folder / "g.bin", content),
    "dgl graph": lambda folder, content: formats.dgl_graph(content),
    "prepared": prepared,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_graph(tmp_path, kind):
    content = arrays()
    content["y"] = np.where(np.arange(120) % 7, content["y"], np.nan)
    content["edge_index"] = content["edge_index"][:, (content["edge_index"] != 119).all(0)]
    assert_same_graph(read_graph(WRITERS[kind](tmp_path, content)), graph_of(content))


def test_a_graph_survives_the_trip_through_dgl():
    graph = graph_of(arrays())
    assert_same_graph(read_graph(graph.to_dgl()), graph)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
@pytest.mark.parametrize("kind", ["npz", "gnn-benchmark", "ogb csv", "ogb binary", "dgl file", "prepared"])
def test_a_truncated_file_is_named(tmp_path, kind, share):
    data = WRITERS[kind](tmp_path, arrays())
    file = max((path for path in tmp_path.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(GpnError, match=f"{file.name}.* truncated"):
        read_graph(data)


def test_pickles_are_never_loaded(tmp_path):
    trap = np.array([formats.Trap(tmp_path / "sprung")], object)
    assert read_graph(saved(tmp_path / "unused.npz", arrays() | {"names": trap})).topology.nodes == 120
    with pytest.raises(GpnError, match=r"'y' in .* holds pickled objects"):
        read_graph(saved(tmp_path / "needed.npz", arrays() | {"y": trap}))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"x": np.ones((3, 2))}, "no array 'edge_index'; it has: x"),
        ({"edge_index": np.zeros((2, 0))}, "no node features"),
        (arrays() | {"labels": np.zeros(120)}, "both 'y' and 'labels'"),
        *(
            (formats.gnn_benchmark(arrays()) | {name: [1]}, f"'{name.lower()}' looks like part of a split")
            for name in ("test_nodes", "split", "trainset", "trainIndex", "testNodes")
        ),
        (formats.gnn_benchmark(arrays()) | {"adj_shape": [120, 100]}, "an edge to node 1.. is out of range"),
    ],
)
def test_an_unclear_npz_is_refused(tmp_path, content, message):
    with pytest.raises(GpnError, match=message):
        read_graph(saved(tmp_path / "g.npz", content))


def test_what_is_no_graph_is_refused(tmp_path):
    for name in ("notes.md", "table.csv"):
        (tmp_path / name).write_text("hello")
    for data, message in [
        ("cora-lm", "did you mean 'cora-ml'"),
        (tmp_path / "missing.npz", "missing.npz does not exist"),
        (tmp_path, "neither an OGB folder"),
        (tmp_path / "notes.md", r"neither an \.npz file"),
        (tmp_path / "table.csv", "the edges are missing"),
        (42, "not int"),
        ("ogbn-mag", "several node types"),
        ("ogbn-proteins", "several labels"),
    ]:
        with pytest.raises(GpnError, match=message):
            read_graph(data)


def test_tables_beside_a_manifest_of_their_own_are_tables(tmp_path):
    written(folder := tmp_path / "export", *frames())
    expected = read_graph(folder)
    (folder / "manifest.json").write_text('["nodes.csv", "edges.csv"]')
    assert_same_graph(read_graph(folder), expected)
    with pytest.raises(GpnError, match="already exists") as refusal:
        gpn_dgl.prepare("demo", folder, 2)
    assert "Delete" not in str(refusal.value)


def test_a_prepared_folder_can_be_any_kind_of_path(tmp_path):
    gpn_dgl.prepare(graph_of(arrays()), tmp_path / "shards", 1)
    assert_same_graph(read_graph(PurePath(tmp_path / "shards")), graph_of(arrays()))


def test_an_ogb_folder_is_scored_without_its_labels(tmp_path):
    content = arrays()
    formats.ogb_folder(tmp_path, content | {"y": content["y"][:100]})
    with pytest.raises(GpnError, match="labels"):
        read_graph(tmp_path)
    np.testing.assert_allclose(read_graph(tmp_path, NO_SCHEMA).features, content["x"], rtol=1e-6)


def test_the_demo_has_a_class_that_only_test_nodes_carry():
    graph = read_graph("demo")
    assert set(graph.labels[graph.roles != Role.TEST]) == {0, 1, 2, 3}
    assert set(graph.labels[graph.roles == Role.TEST]) == {0, 1, 2, 3, 4}
