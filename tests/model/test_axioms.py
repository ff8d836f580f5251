"""The paper's three axioms, on random graphs and on models trained with the defaults and with the paper's preset."""

import pytest
import torch

import gpn_dgl
from tests.support import arrays, fit, graph_of

NODES = 60


@pytest.fixture(scope="module", params=[(preset, seed) for preset in ("auto", "paper") for seed in range(4)], ids=str)
def case(request):
    preset, seed = request.param
    graph = graph_of(arrays(NODES, classes=2 + seed, degree=1 + seed % 2, seed=seed))
    model = fit(graph, preset=preset, seed=seed, scaling="standard", epochs=20)
    x = torch.from_numpy(model.scaling(graph.features))
    torch.manual_seed(seed)
    return model.network.requires_grad_(False), x, gpn_dgl.diffusion(graph, model.settings)


def entropy(counts):
    return torch.special.entr(counts / counts.sum(1, keepdim=True)).sum(1)


def test_far_from_the_training_data_a_node_falls_back_to_the_prior(case):
    network, x, _ = case
    assert network(x).counts.sum(1).median() > 10
    for distance in (1e3, 1e6, 1e12, 1e25):
        alpha = network(x + distance * torch.randn_like(x)).alpha
        torch.testing.assert_close(alpha, torch.ones_like(alpha), atol=1e-6, rtol=0)


def test_more_evidence_at_a_node_gives_no_node_less_and_more_where_ppr_is_positive(case):
    network, x, diffuse = case
    counts, ppr = network.feature_counts(x), diffuse(torch.eye(NODES))
    before = diffuse(counts)
    for node in torch.randperm(NODES)[:10]:
        raised = counts.clone()
        # Enough to show in float32 through the smallest positive weight.
        raised[node] += (1 + torch.rand(counts.shape[1])) * before.max() / ppr[ppr > 0].min()
        gain = diffuse(raised) - before
        assert (gain[ppr[:, node] > 0] > 0).all()
        assert (gain[ppr[:, node] == 0] == 0).all()
    assert (ppr >= 0).all()


def test_diffused_entropy_is_at_least_the_evidence_weighted_mean_of_the_sources(case):
    network, x, diffuse = case
    ppr = diffuse(torch.eye(NODES)).double()
    for counts in (network.feature_counts(x), network.feature_counts(2 * torch.randn_like(x))):
        weights = ppr * counts.double().sum(1)
        sources = weights @ entropy(counts.double()) / weights.sum(1)
        excess = entropy(diffuse(counts).double()) - sources
        assert excess.min() >= -1e-6
        assert excess.max() > 0.01
