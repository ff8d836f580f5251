import numpy as np
import pandas as pd
import pytest
import torch

from gpn_dgl import GpnError
from gpn_dgl.cli import main
from gpn_dgl.training.saved import Trained
from tests import truth
from tests.support import arrays, fit, frames


@pytest.mark.parametrize("operator", ["push", "power"])
def test_the_parts_are_those_of_a_dense_solve(operator):
    content = arrays(60)
    model = fit(content, variant="original", operator=operator, epsilon=1e-8, top_k=60)
    own = truth.feature_counts(truth.in_float64(model.network), torch.from_numpy(model.scaling(content["x"])).double())
    matrix = truth.adjacency(content["edge_index"], 60)
    row = (truth.ppr(matrix, 0.1) if operator == "push" else truth.power_ppr(matrix, 0.1, 10))[7]

    explanation = model.explain(7)

    sources = explanation.sources.sort_values("node_id")
    np.testing.assert_allclose(sources.filter(like="counts_"), row[:, None] * own.detach().numpy(), rtol=2e-3)
    assert sources.node_id[sources.relation != "further"].tolist() == np.flatnonzero(matrix[7]).tolist()
    assert sources.label.tolist() == content["y"].tolist()
    alpha = model.predict().filter(like="p_").loc[7] * model.predict().evidence[7]
    np.testing.assert_allclose(list(explanation.pseudo_counts.values()), alpha - 1, rtol=1e-4)


@pytest.fixture(scope="module")
def tables():
    """With a node of each doubt. `torn` has middling features, and as many edges to two classes."""
    nodes, edges = frames(300, degree=5)
    features = nodes.filter(like="x").columns
    means = nodes.groupby("label")[features].mean()
    new = pd.DataFrame([means[:2].mean(), 1e4 * means.iloc[0], means.iloc[0], means.iloc[0]])
    links = {"torn": ["n0", "n3", "n6", "n1", "n4", "n7"], "odd": ["n0", "n3", "n6"], "plain": ["n0", "n3", "n6"]}
    more = pd.DataFrame([(node, other) for node, others in links.items() for other in others], columns=["src", "dst"])
    return pd.concat([nodes, new.assign(id=["torn", "odd", "alone", "plain"])]), pd.concat([edges, more])


@pytest.fixture(scope="module")
def model(tables):
    return fit(tables, epochs=40)


def test_the_parts_add_up_to_the_calibrated_models_evidence(model, tables):
    assert Trained.read(model.path / "model.safetensors").calibration.own_weight > 0.01
    scores = model.predict().set_index("node_id")
    for node, data in [("n5", None), ("torn", None), ("alone", None), ("n5", tables)]:
        explanation = model.explain(node, data)
        parts = explanation.sources.filter(like="counts_").sum()
        assert parts.tolist() == pytest.approx(list(explanation.pseudo_counts.values()))
        assert parts.sum() + 3 == pytest.approx(scores.evidence[node], rel=1e-5)
        assert list(explanation.probabilities.values()) == pytest.approx(
            scores.filter(like="p_").loc[node].tolist(), rel=1e-3
        )


def test_each_doubt_is_told_from_the_others_and_leads_the_queue(model):
    doubts = {"torn": ["conflict"], "odd": ["odd features"], "alone": ["isolation"], "plain": []}
    assert {node: model.explain(node).doubts for node in doubts} == doubts
    queue = model.review_queue(20)
    assert queue.node_id[:4].tolist() == list(doubts)
    assert queue.doubts.tolist() == [", ".join(model.explain(node).doubts) for node in queue.node_id]


def test_the_command_prints_sources_that_add_up(model, capsys):
    assert main(["explain", str(model.path), "torn", "--top", "3"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "Doubt from conflict" in lines[1]
    *parts, total = (np.array([word.replace(",", "") for word in line.split()[-5:]], float) for line in lines[-5:])
    np.testing.assert_allclose(sum(parts), total, atol=0.25)
    with pytest.raises(GpnError, match="no node 'Torn'"):
        model.explain("Torn")


def test_a_node_that_supplies_itself_nothing_still_has_its_row(model):
    explanation = model.explain("odd")
    assert explanation.sources.relation[0] != "itself"
    first, itself, others, _ = explanation.to_text(top=1).splitlines()[-4:]
    assert first.startswith(explanation.sources.node_id[0])
    assert itself.split()[:2] == ["odd", "itself"]
    assert others.startswith(f"{len(explanation.sources) - 2} more")
