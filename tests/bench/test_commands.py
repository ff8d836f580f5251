"""The benchmarks count and report correctly. No test here asks for a speed."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl.bench.peers import bare_parse
from gpn_dgl.bench.workspace import Request, Workspace
from gpn_dgl.cli import main
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.sharding import shards_for
from tests import truth
from tests.support import arrays, graph_of, saved


def bench(tmp_path, kind, *flags):
    out = tmp_path / "results"
    assert main(["bench", kind, "--out", str(out), "--runs", "1", "--device", "cpu", *map(str, flags)]) == 0
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")
    return json.loads((out / "results.json").read_text()), (out / "table.md").read_text()


@pytest.fixture
def hurried(monkeypatch):
    """Work for one worker stays in this process, since a dozen new ones would spend a minute on imports."""
    launched = Workspace.on_workers

    def on_workers(space, job, workers):
        if workers > 1:
            return launched(space, job, workers)
        result = pickle.loads(pickle.dumps(job))(Group(torch.device("cpu")))
        return pickle.loads(pickle.dumps(result))

    monkeypatch.setattr(Workspace, "on_workers", on_workers)
    monkeypatch.setattr("gpn_dgl.bench.measure._MOST_S", 0)  # one run of each
    monkeypatch.setattr("gpn_dgl.bench.machine._COPIED_VALUES", 1 << 20)


def test_stages_stand_beside_their_peers_with_true_errors(tmp_path, empty_cache, capsys, hurried):
    flags = "--batch-size 40 --epochs 1 --shards 2 --top-k 200 --epsilon 1e-3"
    file = saved(tmp_path / "g.npz", arrays(200))
    results, table = bench(tmp_path, "stages", file, "--peers", "PyG, eager; metis", *flags.split())

    assert table in capsys.readouterr().out
    assert results["skipped_peers"] == {}
    rows = {(row["stage"], row["program"]): row for row in results["rows"]}
    for stage in ("load", "shard", "push", "step", "epoch", "predict", "command"):
        assert rows[stage, "gpn-dgl"]["floor_s"] > 0
    ours, eager = (rows["step", program]["seconds"] for program in ("gpn-dgl", "plain GPN, eager"))
    assert ours["min"] <= ours["median"] <= ours["max"]
    assert f"| {eager['median'] / ours['median']:.1f}x" in table
    ours, theirs = (rows["push", program]["details"] for program in ("gpn-dgl", "PyG get_ppr"))
    assert 0 < ours["row_error"] < theirs["row_error"] < 1
    assert ours["top_k_error"] == pytest.approx(ours["row_error"], abs=1e-5)
    assert "in 2 batches" in table
    assert {("explain", "gpn-dgl"), ("report", "gpn-dgl")} <= rows.keys()
    for program in ("METIS alone", "gpn-dgl"):
        assert 0 < rows["shard", program]["details"]["cut_share"] < 0.4  # a random half would cut 0.5
    assert {"cpu", "cores", "gpus"} <= set(results["hardware"])
    assert results["versions"]["numpy"] == np.__version__
    assert [path.name for path in empty_cache.glob("*/*")] == []


def test_scaling_counts_the_bytes_that_must_travel(tmp_path, hurried):
    content = arrays(60)
    flags = "--workers", "2,1", "--top-k", 60, "--hidden", "none", "--latent", 2, "--flow-layers", 1
    results, table = bench(tmp_path, "scaling", saved(tmp_path / "g.npz", content), *flags)

    alone, together, half, whole = results["rows"]
    assert [(row["mode"], row["workers"]) for row in (alone, whole)] == [("strong", 1), ("weak", 2)]
    assert together["train_loss"] == pytest.approx(alone["train_loss"], rel=1e-4)
    assert (half["nodes"], whole["nodes"]) == (pytest.approx(30, abs=2), 60)
    assert together["efficiency"] == pytest.approx(alone["step_s"]["median"] / together["step_s"]["median"] / 2)
    assert whole["efficiency"] == pytest.approx(half["step_s"]["median"] / whole["step_s"]["median"])
    assert f"{together['efficiency']:.0%}" in table

    owner, train = shards_for(graph_of(content), 2).owner, content["train_idx"]
    reaches = truth.ppr(truth.adjacency(content["edge_index"], 60), 0.1)[train] > 1e-12
    crossing_rows = (reaches & (owner[train, None] != owner)).any(1).sum()  # one worker sends it, one its gradient
    parameters = (8 + 1) * 2 + 3 * (2 + 2 + 2)
    assert [worker["sent_bytes"] for worker in together["each_worker"]] == [4 * (3 * crossing_rows + parameters)] * 2
    assert alone["each_worker"][0]["sent_bytes"] == 0


def test_a_worker_count_that_fails_does_not_cost_the_others(tmp_path, capsys, hurried):
    file, flags = saved(tmp_path / "g.npz", arrays(3000)), "--workers 1,2 --mode strong --device cpu --runs 1"
    too_much_for_one = "--memory", "0.0016", "--batch-size", "1000", "--top-k", "32"
    assert main(["bench", "scaling", str(file), "--out", str(tmp_path / "b"), *flags.split(), *too_much_for_one]) == 1
    assert "strong scaling on 1 worker(s) failed: training needs about" in capsys.readouterr().err
    assert [row["workers"] for row in json.loads((tmp_path / "b" / "results.json").read_text())["rows"]] == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stages --out mine", "already exists"),
        ("stages demo --scale 2 --out new", "--scale and --graph-seed are for the generated graphs"),
        ("scaling missing.npz --out new", "missing.npz does not exist"),
        ("graph arxiv-like --out mine/g.npz", "must be a new file"),
        ("graph arxiv-like --scale 1e-9 --out g.npz", "has 0 nodes"),
        ("graph products-like --scale 1e6 --out g.npz", "choose a smaller scale"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "g.npz").write_text("mine")
    assert main(["bench", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["g.npz", "mine"]
    assert (tmp_path / "mine" / "g.npz").read_text() == "mine"


def test_generated_tables_hold_the_generated_graph_and_stand_beside_their_bare_parse(tmp_path):
    for name in ("tables", "g.npz"):
        assert main(["bench", "graph", "accounts-like", "--scale", "0.002", "--out", str(tmp_path / name)]) == 0
    tables, file = (gpn_dgl.read_graph(tmp_path / name) for name in ("tables", "g.npz"))
    assert replace(tables, schema=file.schema).fingerprint() == file.fingerprint()
    (row,) = bare_parse(Workspace(Request("demo", {}, 1, 1, 1.0, 0), tmp_path), str(tmp_path / "tables"))
    assert (row.stage, min(row.seconds) > 0) == ("load", True)
