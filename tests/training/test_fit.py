import gc

import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl import GpnError, Settings
from gpn_dgl.kernels import backend
from gpn_dgl.training.saved import seeded_network
from tests import truth
from tests.support import arrays, assert_same_result, fit, graph_of, log_of, probabilities


def own_counts(model, content):
    train = content["x"][content["train_idx"]]
    x = torch.from_numpy((content["x"] - train.mean(0)) / train.std(0) / 8**0.5).double()
    return truth.feature_counts(truth.in_float64(model.network), x).detach().numpy()


def test_the_predictions_are_the_methods_formulas_under_the_users_labels():
    content = arrays()
    labels = np.array([70, 5, 12])
    model = fit(content | {"y": labels[content["y"]]}, operator="power", variant="original")
    counts = own_counts(model, content)
    alpha = 1 + truth.power_ppr(truth.adjacency(content["edge_index"], 120), 0.1, 10) @ counts
    p = alpha / alpha.sum(1, keepdims=True)
    expected = {
        "node_id": np.arange(120),
        "prediction": np.sort(labels)[p.argmax(1)],
        "confidence": p.max(1),
        "aleatoric": -(p * np.log(p)).sum(1),
        "epistemic": -alpha.sum(1),
        "epistemic_features": -(1 + counts).sum(1),
        "evidence": alpha.sum(1),
        **dict(zip(["p_5", "p_12", "p_70"], p.T, strict=True)),
    }
    predictions = model.predict()
    assert list(predictions) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(predictions[name], values, rtol=2e-4, err_msg=name)


@pytest.mark.parametrize(
    ("variant", "decay", "of_flows"), [("original", 1e-3, {"lr": 0.01}), ("calibrated", 0.5, {"lr": 1e-3, "eps": 1e-3})]
)
def test_training_follows_a_plain_float64_loop(variant, decay, of_flows):
    content, settings = arrays(), {"operator": "power", "dropout": 0, "latent": 4, "scaling": "none", "epochs": 4}
    settings["variant"] = variant
    train, x, y = content["train_idx"], torch.from_numpy(content["x"]).double(), torch.from_numpy(content["y"])
    ppr = torch.from_numpy(truth.power_ppr(truth.adjacency(content["edge_index"], 120), 0.1, 10))[train]
    weights = truth.in_float64(seeded_network(8, y[train].bincount(), Settings(**settings)))
    encoder, flows = ([value for name, value in weights.items() if part in name] for part in ("encoder", "flows"))
    warm_up = torch.optim.Adam(flows, **of_flows)
    main = torch.optim.Adam([{"params": encoder, "weight_decay": decay}, {"params": flows, **of_flows}], 0.01)
    losses = []
    for optimiser in [warm_up] * 5 + [main] * 4:
        optimiser.zero_grad()
        loss = truth.loss(1 + ppr @ truth.feature_counts(weights, x), y[train], 1e-4)
        loss.backward()
        optimiser.step()
        losses.append(loss.item() / len(train))

    log = log_of(fit(content, **settings))
    assert [line["epoch"] for line in log] == [1, 2, 3, 4]
    assert [line["train_loss"] for line in log] == pytest.approx(losses[5:], rel=1e-4)


def test_it_stops_early_and_keeps_the_best_model():
    content = arrays()
    content["y"][content["valid_idx"][:8]] = 0  # wrong labels, so that validation soon gets worse
    model = fit(content, epochs=500, patience=7, variant="original")
    nll = [line["valid_nll"] for line in log_of(model)]
    assert len(nll) == np.argmin(nll) + 1 + 7 < 500
    assert model.metrics["valid"]["nll"] == pytest.approx(min(nll), rel=1e-5)


def test_test_labels_change_nothing_but_the_test_metrics():
    content, other = arrays(), arrays()
    other["y"][other["test_idx"]] = 0
    first, second = fit(content), fit(other)
    assert first.predict().equals(second.predict())
    assert first.metrics["test"] != second.metrics["test"]


def test_the_seed_decides_the_result_and_torchs_own_generator_is_left_alone():
    before = torch.get_rng_state()
    first, again, other = (fit(arrays(), seed=seed).predict() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("operator", ["push", "power"])
@pytest.mark.parametrize("connected", [0, 100], ids=["no edges", "isolated nodes"])
def test_nodes_without_edges_get_their_own_evidence(operator, connected):
    content = arrays()
    content["edge_index"] = content["edge_index"][:, (content["edge_index"] < connected).all(0)]
    scores = fit(content, operator=operator).predict()[connected:]
    np.testing.assert_allclose(scores.epistemic, scores.epistemic_features, rtol=2e-4)


def test_nan_labels_are_unlabelled_and_their_nodes_are_still_scored():
    content = arrays()
    hidden = np.r_[content["train_idx"][:5], content["test_idx"][:5]]
    model = fit(content | {"y": np.where(np.isin(np.arange(120), hidden), np.nan, content["y"])})
    expected = fit(content | {"train_idx": content["train_idx"][5:], "test_idx": content["test_idx"][5:]})
    assert model.predict().equals(expected.predict())
    assert model.metrics["test"] == expected.metrics["test"]


def test_without_validation_and_test_nodes_it_runs_all_epochs_and_their_metrics_are_null():
    metrics = fit(arrays() | {"valid_idx": [], "test_idx": []}, epochs=6, patience=1).metrics
    assert metrics["training"] == {"epochs": 6, "best_epoch": 6}
    assert {metrics[role][name] for role in ("valid", "test") for name in ("accuracy", "ece", "brier", "nll")} == {None}


@pytest.mark.parametrize(
    "settings", [{"batch_size": 16}, {"batch_size": 16, "operator": "power"}, {"precision": "bfloat16"}], ids=str
)
def test_other_ways_to_train_learn_too(settings):
    model = fit(arrays(300), epochs=20, **settings)
    assert model.metrics["test"]["accuracy"] > 0.9
    assert not model.predict().equals(fit(arrays(300), epochs=20).predict())


def test_the_triton_kernels_train_to_the_same_result(triton_device, monkeypatch):
    content, settings = arrays(24, classes=2), {"operator": "power", "flow_layers": 2, "warmup_steps": 1, "epochs": 4}
    model = fit(content, device=triton_device.type, workers=1, **settings)
    monkeypatch.setattr(backend, "uses_triton", lambda device: False)
    assert_same_result(model, fit(content, **settings))


def test_the_demo_finds_its_unlabelled_class():
    test = fit("demo", epochs=1000).metrics["test"]
    assert test["accuracy"] > 0.9
    assert test["unseen_auroc"] > 0.9


@pytest.mark.parametrize("operator", ["push", "power"])
def test_a_saved_model_scores_a_grown_graph_with_its_own_scaling_and_operator(tmp_path, operator):
    content = arrays()
    model = fit(content, operator=operator, teleport=0.3)
    model.save(tmp_path / "kept")
    before, temporary = model.predict(), model.path
    del model
    gc.collect()
    assert not temporary.exists()

    grown = {"edge_index": content["edge_index"], "x": np.vstack([content["x"], np.full((50, 8), 1e30)])}
    after = gpn_dgl.load(tmp_path / "kept").predict(graph_of(grown), device="cpu")
    np.testing.assert_allclose(after[:120], before, rtol=1e-4)
    np.testing.assert_allclose(after.evidence[120:], 3)
    np.testing.assert_allclose(probabilities(after[120:]), 1 / 3, rtol=1e-6)


def test_other_features_than_the_models_are_refused():
    with pytest.raises(GpnError, match="needs 8 features, but the data has 9"):
        fit(arrays()).predict(graph_of(arrays(features=9)))


def test_a_diverging_run_says_so():
    with pytest.raises(GpnError, match="not finite"):
        fit(arrays(), learning_rate=1e30)


def test_a_run_that_learns_nothing_says_so(caplog):
    fit(arrays(), epochs=60)
    assert "next to nothing" not in caplog.text
    fit(arrays() | {"x": np.ones((120, 8))}, epochs=60)
    assert "learned next to nothing" in caplog.text
