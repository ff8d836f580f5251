from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path
from scipy.stats import norm

from gpn_dgl.evaluation import experiments
from gpn_dgl.evaluation.label_spreading import kernel_counts
from gpn_dgl.evaluation.problem import View, encoded
from gpn_dgl.evaluation.study import METHODS, Study
from gpn_dgl.evaluation.trial import Trial
from tests import truth
from tests.support import arrays, graph_of

CONTENT = arrays(420, degree=2)
ADJACENCY = truth.adjacency(CONTENT["edge_index"], 420)
POWER = torch.tensor(truth.power_ppr(ADJACENCY, 0.1, 10)).float()


def trial_on(graph, epochs):
    return Trial(View(graph), Study(), {"epochs": epochs}, split=0, seed=0)


@pytest.fixture(scope="module")
def trial():
    return trial_on(graph_of(CONTENT), epochs=40)


@torch.no_grad()
def answers_of(methods, name):
    return methods[name].answer(encoded(methods[name], methods.problem.view), methods.problem.view, slice(None))


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns(trial, name):
    with torch.no_grad():
        assert experiments.clean(trial, name)["conditions"]["clean"]["accuracy"] > 0.7


def test_no_method_sees_a_test_label_or_a_left_out_one(trial):
    graph = trial.view.graph
    labels = np.where(graph.roles == 3, np.random.default_rng(0).permutation(graph.labels), graph.labels)
    labels[(graph.labels == 2) & (graph.roles == 2)] = -1
    first, second = (trial_on(each, epochs=5).without_classes for each in (graph, replace(graph, labels=labels)))
    assert first.problem.targets.classes.tolist() == [0, 1]
    for name in METHODS:
        assert torch.equal(answers_of(first, name).probabilities, answers_of(second, name).probabilities), name


def test_appnp_is_the_papers_polynomial_of_its_logits(trial):
    logits = encoded(trial.clean["appnp"], trial.view)[:, 0].detach()
    torch.testing.assert_close(answers_of(trial.clean, "appnp").probabilities, (POWER @ logits).softmax(1))


def test_the_ablations_diffuse_as_their_names_say(trial):
    def assert_counts(name, expected):
        alpha = 1 + expected(encoded(trial.clean[name], trial.view).detach())
        torch.testing.assert_close(
            -answers_of(trial.clean, name).doubts["epistemic"].float(), alpha.sum(1), rtol=1e-4, atol=0
        )

    assert_counts("postnet", lambda own: own)
    assert_counts("postnet-diffused", lambda own: POWER @ own)
    assert_counts("log-diffusion", lambda own: (POWER @ own.log()).exp())


def test_gnnsafe_smooths_the_gcns_energy_twice(trial):
    step = torch.tensor(np.eye(420) + ADJACENCY / ADJACENCY.sum(1, keepdims=True)).float() / 2
    plain, smoothed = (answers_of(trial.clean, name).doubts["epistemic"] for name in ("gcn-energy", "gnnsafe"))
    torch.testing.assert_close(smoothed, step @ step @ plain)


@pytest.mark.parametrize("name", ["gcn-dropout", "gcn-ensemble"])
def test_samples_disagree_and_repeat(trial, name):
    first, second = (answers_of(trial.clean, name).doubts["epistemic"] for _ in range(2))
    assert first.median() > 1e-4
    assert torch.equal(first, second)


def test_the_graph_kernel_matches_shortest_paths():
    content = CONTENT | {"train_idx": np.arange(300), "valid_idx": np.arange(300, 350), "test_idx": np.arange(350, 420)}
    problem = trial_on(graph_of(content), 1).clean.problem
    density = norm.pdf(shortest_path(ADJACENCY, unweighted=True)[:, :300])
    np.testing.assert_allclose(
        kernel_counts(problem, problem.view), density @ np.eye(3)[content["y"][:300]], atol=1e-12
    )
