"""What is fitted after the network: familiarity, calibration and prediction sets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import gpn_dgl
from gpn_dgl.cli import main
from gpn_dgl.data.targets import Targets
from gpn_dgl.model.calibration import Calibration
from gpn_dgl.model.conformal import Conformal
from gpn_dgl.training.saved import Trained
from tests.support import arrays, fit, graph_of, probabilities

NODES = 900


def with_words(content):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(300, 0.1), 3)[content["y"]]
    return content | {"x": rng.multinomial(rng.integers(10, 40, NODES), topics).astype(np.float32)}


@pytest.fixture(scope="module", params=["dense", "words"])
def content(request):
    return arrays(NODES, features=32) if request.param == "dense" else with_words(arrays(NODES))


@pytest.fixture(scope="module")
def model(content):
    return fit(content, epochs=30)


@pytest.mark.parametrize("factor", [0, 1e6])
@pytest.mark.parametrize("when", ["trained", "scored"])
def test_an_empty_or_huge_row_is_the_least_certain(content, model, factor, when):
    node, x = content["test_idx"][0], content["x"].copy()
    x[node] *= factor
    odd = graph_of(content | {"x": x})
    scores = fit(odd).predict() if when == "trained" else model.predict(odd)
    assert scores.epistemic_features.idxmax() == node
    assert scores.epistemic_features[node] == pytest.approx(-3)


@pytest.mark.parametrize("factor", [0, 1e3])
def test_what_is_usual_in_one_small_class_is_not_odd(factor):
    content = arrays(NODES)
    rare = np.concatenate([content["train_idx"][:3], content["test_idx"][:3]])
    content["y"][rare], content["x"][rare] = 3, factor
    evidence = -fit(content).predict().epistemic_features
    assert evidence[rare].min() > 0.1 * evidence.median()


def test_a_nodes_result_depends_on_its_surroundings_alone(content, model):
    others = 3 + content["x"][:200] * 5
    edges = np.hstack([content["edge_index"], NODES + np.stack([np.arange(199), np.arange(1, 200)])])
    grown = gpn_dgl.Graph.from_arrays(edges, np.vstack([content["x"], others]))
    pd.testing.assert_frame_equal(model.predict(grown)[:NODES], model.predict(), rtol=1e-4)


def test_evidence_adds_up_from_the_nodes_that_supplied_it(content, model):
    scores, own_weight = model.predict(), Trained.read(model.path / "model.safetensors").calibration.own_weight
    ppr = gpn_dgl.diffusion(graph_of(content), model.settings)(torch.eye(NODES)).numpy()
    supply = (1 - own_weight) * ppr + own_weight * np.eye(NODES)
    np.testing.assert_allclose(scores.evidence, supply @ -scores.epistemic_features, rtol=1e-4)


def test_where_edges_say_nothing_a_node_relies_on_its_own_features():
    content = arrays(NODES, features=16)
    content["edge_index"] = np.random.default_rng(0).integers(NODES, size=(2, 5 * NODES))
    ours, without_edges = (
        fit(content, epochs=60, **more).metrics["test"]["accuracy"] for more in ({}, {"teleport": 1})
    )
    assert ours > without_edges - 0.03


def test_calibration_recovers_the_numbers_that_made_the_labels():
    torch.manual_seed(0)
    diffused, own = 500 * torch.distributions.Dirichlet(torch.ones(4)).sample((2, 30_000))
    labels = torch.multinomial((1 + 0.7 * diffused + 0.3 * own) ** 2.5, 1)[:, 0]
    fitted = Calibration.fit(diffused, own, labels, sharpness=1)
    assert (fitted.own_weight, fitted.power) == pytest.approx((0.3, 2.5), rel=0.05)


def test_without_validation_nodes_calibration_changes_nothing():
    assert Calibration.fit(torch.ones(0, 3), torch.ones(0, 3), torch.ones(0).long(), 2) == Calibration(0, 2)


@pytest.mark.parametrize(("held_out", "coverage"), [(9, 0.9), (99, 0.55), (30, 0.8)])
def test_an_exchangeable_node_is_covered_as_promised(held_out, coverage):
    scores = torch.rand(held_out + 1, generator=torch.Generator().manual_seed(0))
    covered = [score >= Conformal(scores[scores != score]).threshold(coverage) for score in scores]
    assert coverage <= np.mean(covered) < coverage + 1 / (held_out + 1)


def test_held_out_labels_decide_the_sets_and_nothing_else(content, model):
    graph = graph_of(content)
    held_out = Targets.from_labels(graph.labels, graph.roles, 0).holding_out(0.3, 0).held_out
    labels = graph.labels.copy()
    labels[held_out] = (labels[held_out] + 1) % 3
    misled = fit(replace(graph, labels=labels), epochs=30)
    assert misled.predict().equals(model.predict())
    assert misled.metrics["test"]["set_size"] > 2 > model.metrics["test"]["set_size"]


def test_a_rare_class_can_have_its_own_coverage():
    content = arrays(6000, classes=2, features=2, degree=0)
    content["y"][(content["y"] == 1) & (np.arange(6000) % 16 != 1)] = -1
    model, rare = fit(content, epochs=30), content["test_idx"][content["y"][content["test_idx"]] == 1]
    shared, own = (
        model.predict(coverage=0.9, per_class=flag).prediction_set[rare].str.contains("1").mean()
        for flag in (False, True)
    )
    assert shared < 0.7
    assert own > 0.8


def test_longer_texts_keep_their_answers_and_rows_of_another_kind_are_warned_of(caplog):
    content = with_words(arrays(NODES))
    model = fit(content, epochs=30)
    longer = model.predict(graph_of(content | {"x": 10 * content["x"]}))
    np.testing.assert_allclose(probabilities(longer), probabilities(model.predict()), atol=0.05)
    assert "feature rows" not in caplog.text
    model.predict(graph_of(content | {"x": 1 - content["x"]}))
    assert "100% of the feature rows are empty or unlike" in caplog.text


def test_predict_adds_the_sets(tmp_path, capsys):
    content = arrays(NODES, features=2)
    model = fit(content | {"y": 10 * content["y"]}, epochs=30)
    assert main(["predict", str(model.path), "--out", str(tmp_path / "sets.csv"), "--coverage", "0.9"]) == 0
    table = pd.read_csv(tmp_path / "sets.csv", dtype={"prediction_set": str}, keep_default_na=False)
    sets = [{int(label) // 10 for label in text.split()} for text in table.prediction_set]
    assert list(map(len, sets)) == table.set_size.tolist()
    covered = np.mean([content["y"][node] in sets[node] for node in content["test_idx"]])
    assert covered == pytest.approx(model.metrics["test"]["set_coverage"])
    assert covered == pytest.approx(0.9, abs=0.07)
    wider = model.predict(graph_of(content), coverage=0.98)
    assert (wider.set_size >= table.set_size).all()
    assert wider.set_size.sum() > table.set_size.sum()
    assert probabilities(wider).shape == (NODES, 3)
    with pytest.raises(gpn_dgl.GpnError, match="needs 999 held-out validation nodes, and this run has 90"):
        model.predict(coverage=0.999)
    assert main(["predict", str(model.path), "--out", "x.csv", "--coverage", "90"]) == 2
    assert "between 0 and 1" in capsys.readouterr().err


def test_classes_that_are_in_every_set_for_want_of_nodes_are_named(caplog):
    model = fit(arrays(600))
    sets = model.predict(coverage=0.975, per_class=True).prediction_set
    assert "Every set holds 0, 1, 2: a class needs 39 held-out nodes" in caplog.text
    assert sets.nunique() == 1
