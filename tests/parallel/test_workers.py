"""Any number of workers gives the one-worker result."""

import os
from functools import partial

import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl import GpnError, Settings
from gpn_dgl.parallel.launch import launch
from gpn_dgl.parallel.sharding import shards_for
from tests import truth
from tests.parallel import jobs
from tests.support import arrays, assert_same_result, fit, graph_of, log_of, needs_gpu, probabilities, python, saved


def torchrun(workers, *arguments, program=("-m", "gpn_dgl")):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node", workers, "--rdzv-backend", "c10d"
    here = "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"
    return python(*launcher, *here, *program, *arguments, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (arrays(600, features=20), {"hidden": (32, 32)}),
        ("demo", {"preset": "paper", "scaling": "none"}),
        (arrays(600, features=20), {"batch_size": 70}),
    ],
    ids=["push", "power", "mini-batch"],
)
def test_1_2_and_3_workers_give_the_same_result_with_dropout(data, settings, tmp_path, monkeypatch):
    models = []
    for workers in (1, 2, 3):
        monkeypatch.setenv("GPN_DGL_CACHE", str(tmp_path / str(workers)))  # so that each team pushes for itself
        models.append(fit(data, workers=workers, dropout=0.5, precision="float32", **settings))
    for model in models[1:]:
        assert_same_result(model, models[0])
        assert log_of(model) == [pytest.approx(line, rel=1e-3) for line in log_of(models[0])]
        for file in model.path.glob("ppr/*.npy"):
            assert file.read_bytes() == (models[0].path / "ppr" / file.name).read_bytes()
    without_dropout = fit(data, dropout=0, **settings)
    assert np.abs(probabilities(without_dropout.predict()) - probabilities(models[0].predict())).max() > 0.01


def test_shards_with_1_and_9_labels_give_the_one_worker_gradient():
    content = arrays(40) | {"train_idx": np.r_[0, 20:29], "valid_idx": [], "test_idx": []}
    matrix, common = (
        truth.adjacency(content["edge_index"], 40),
        {"dropout": 0, "latent": 4, "entropy_weight": 0.1, "precision": "float32"},
    )
    cases = [
        (Settings(epsilon=1e-9, top_k=40, evening="none", **common), truth.ppr(matrix, 0.1), 10),
        (Settings(operator="power", **common), truth.power_ppr(matrix, 0.1, 10), 10),
        (Settings(operator="power", batch_size=5, **common), truth.power_ppr(matrix, 0.1, 10), 5),
    ]
    job = partial(jobs.gradients, graph_of(content), np.repeat([0, 1], 20), [case[0] for case in cases])

    for (_, ppr, size), (weights, gradients) in zip(cases, launch(job, 2, "cpu"), strict=True):
        weights = {name: value.double().requires_grad_() for name, value in weights.items()}
        batch = content["train_idx"][:size]
        alpha = 1 + torch.from_numpy(ppr[batch]) @ truth.feature_counts(
            weights, torch.from_numpy(content["x"]).double()
        )
        (10 / size * truth.loss(alpha, torch.from_numpy(content["y"][batch]), 0.1)).backward()
        for name, gradient in gradients.items():
            torch.testing.assert_close(gradient.double(), weights[name].grad, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("bridges", [0, 3], ids=["idle", "lending evidence"])
def test_a_worker_with_no_training_or_no_validation_node_and_5_test_nodes_counted_once(bridges):
    content = arrays(60)
    halves = [arrays(30, seed=half)["edge_index"] + 30 * half for half in (0, 1)]
    content["edge_index"] = np.hstack([*halves, [np.arange(bridges), 30 + np.arange(bridges)]]).astype(int)
    test = np.array([20, 21, 22, 50, 51])
    content["y"][21] = 1  # one wrong label, so that the halves' accuracies differ
    graph = graph_of(content | {"train_idx": np.arange(12), "valid_idx": np.arange(30, 42), "test_idx": test})
    owner = shards_for(graph, 2).owner
    assert (owner[:30] == owner[0]).all()
    assert (owner[30:] != owner[0]).all()

    model = fit(graph, workers=2)

    assert_same_result(model, fit(graph))
    of_label = probabilities(model.predict())[test, content["y"][test]]
    correct = model.predict().prediction.to_numpy()[test] == content["y"][test]
    assert model.metrics["test"]["nodes"] == 5
    assert model.metrics["test"]["accuracy"] == pytest.approx(correct.sum() / 5)
    assert model.metrics["test"]["nll"] == pytest.approx(-np.log(of_label).sum() / 5, rel=1e-4)


def test_4097_training_nodes_in_batches_of_1024_on_4_workers():
    graph = graph_of(arrays(4500) | {"train_idx": np.arange(4097), "valid_idx": np.arange(4097, 4500), "test_idx": []})
    settings = {"batch_size": 1024, "epochs": 2, "epsilon": 1e-3}
    assert_same_result(fit(graph, workers=4, **settings), fit(graph, **settings))


def test_more_workers_than_nodes():
    graph = gpn_dgl.Graph.from_arrays([[0], [1]], [[0.0], [1.0]], [0, 1], train=[0, 1])
    assert_same_result(fit(graph, workers=3), fit(graph))


def test_torchrun_on_prepared_shards_gives_the_same_result(tmp_path):
    gpn_dgl.prepare(graph_of(arrays()), tmp_path / "shards", 2)
    run, cpu = tmp_path / "run", ("--device", "cpu")
    result = torchrun(2, "train", tmp_path / "shards", "--out", run, "--epochs", 10, *cpu)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Trained 10 epochs") == result.stderr.count(" 0/10 ") == 1
    assert gpn_dgl.load(run).settings.workers == 2
    assert_same_result(gpn_dgl.load(run), fit(arrays()))

    result = torchrun(2, "predict", run, saved(tmp_path / "new.npz", arrays(seed=1)), "--out", tmp_path / "p.csv", *cpu)
    assert result.returncode == 0, result.stderr
    expected = probabilities(gpn_dgl.load(run).predict(tmp_path / "new.npz", device="cpu"))
    np.testing.assert_allclose(np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, -3:], expected, atol=1e-5)


def test_under_torchrun_an_error_is_printed_once(tmp_path):
    result = torchrun(2, "train", "demo", "--out", tmp_path, "--learning-rate", 1e30, "--device", "cpu")
    assert result.returncode == 1
    assert result.stderr.count("gpn-dgl: ") == result.stderr.count("gpn-dgl: error: the loss is not finite") == 1


def test_one_torchrun_script_makes_many_calls_while_a_worker_lags(tmp_path):
    script = """
import os, sys, time, gpn_dgl
gpn_dgl.prepare("demo", sys.argv[1] + "/shards", 2)
model = gpn_dgl.fit(sys.argv[1] + "/shards", sys.argv[1] + "/run", epochs=2, device="cpu")
for late in "01":
    time.sleep(0.5 * (os.environ["RANK"] == late))
    os.write(1, b"%d " % len(model.predict("demo", device="cpu")))
"""
    (tmp_path / "script.py").write_text(script)
    result = torchrun(2, tmp_path, program=[tmp_path / "script.py"])
    assert (result.returncode, result.stdout.split()) == (0, ["2000"] * 4), result.stderr


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("refused", GpnError, "^the first cause$"),
        ("killed", GpnError, "worker 1 was killed by SIGKILL"),
        ("crashed", RuntimeError, "(?s)worker 1 failed.*a fault"),
    ],
)
def test_one_failure_stops_all_workers_and_is_the_one_reported(tmp_path, how, kind, message):
    with pytest.raises(kind, match=message):
        launch(partial(jobs.fail_on_one_worker, how, tmp_path), 2, "cpu")
    pids = [int(file.name) for file in tmp_path.iterdir()]
    assert len(pids) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_leader_that_stops_reading_a_stream_leaves_nobody_waiting():
    assert launch(partial(jobs.stop_reading_a_stream, None), 2, "cpu") == 2
    with pytest.raises(OSError, match="disk is full"):
        launch(partial(jobs.stop_reading_a_stream, OSError("the disk is full")), 2, "cpu")


@needs_gpu
@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_gpu_workers_give_the_one_worker_result(tmp_path, preset):
    alone = fit("demo", preset=preset, device="cuda", workers=1)
    assert_same_result(fit("demo", preset=preset, device="cuda", workers=2), alone)  # gloo if they share a GPU
    result = torchrun(1, "train", "demo", "--out", tmp_path / "nccl", "--epochs", 10, "--preset", preset)
    assert result.returncode == 0, result.stderr
    assert_same_result(gpn_dgl.load(tmp_path / "nccl"), alone)
