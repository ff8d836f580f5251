import numpy as np
import pytest
import scipy.sparse as sp
import torch

import gpn_dgl
from gpn_dgl import GpnError, Graph, Settings
from gpn_dgl.data.topology import Topology
from tests import truth
from tests.support import arrays, assert_same_result, fit, frames


def weighted_edges():
    """With repeats, reversals, self-loops, zeros and isolated nodes."""
    rng = np.random.default_rng(0)
    return rng.integers(1, 28, size=(2, 150)), rng.lognormal(size=150) * (rng.random(150) > 0.2)


def test_repeats_add_up_and_a_self_loop_weighs_the_mean():
    edges, weights = weighted_edges()
    topology, expected = Topology.from_edges(edges, 30, weights), truth.weighted_adjacency(edges, weights, 30)
    np.testing.assert_allclose(topology.adjacency().toarray(), expected, rtol=1e-6)
    np.testing.assert_array_equal(topology.degrees, (expected > 0).sum(1))


def test_threads_sort_many_edges_as_scipy_does():
    rng = np.random.default_rng(0)
    edges, weights = rng.zipf(1.3, (2, 100_000)) % 5000, rng.integers(1, 9, 100_000)
    directed = sp.csr_matrix((weights * (edges[0] != edges[1]), tuple(edges)), (5000, 5000))
    weighted, plain = Topology.from_edges(edges, 5000, weights), Topology.from_edges(edges, 5000)
    expected = directed + directed.T + sp.diags(weighted.adjacency().diagonal(), format="csr")
    for ours, theirs in (
        (plain.indptr, expected.indptr),
        (plain.indices, expected.indices),
        (weighted.weights, expected.data),
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_both_operators_honour_weights_of_any_scale(scale):
    edges, weights = weighted_edges()
    graph, matrix = (
        Graph.from_arrays(edges, np.ones(30), weights=scale * weights),
        truth.weighted_adjacency(edges, weights, 30),
    )
    push, power = Settings(epsilon=1e-8, top_k=30, evening="none"), Settings(operator="power")
    for settings, expected in ((push, truth.ppr(matrix, 0.1)), (power, truth.power_ppr(matrix, 0.1, 10))):
        np.testing.assert_allclose(gpn_dgl.diffusion(graph, settings)(torch.eye(30)), expected, atol=1e-5)


@pytest.mark.parametrize("operator", ["push", "power"])
def test_weights_reach_two_workers_and_are_part_of_the_cache_key(operator):
    nodes, edges = frames()
    weighted = edges.assign(weight=np.random.default_rng(0).lognormal(0, 2, len(edges)))
    plain, alone = fit((nodes, edges), operator=operator), fit((nodes, weighted), operator=operator)
    assert np.abs(plain.predict().confidence - alone.predict().confidence).max() > 0.05
    assert_same_result(fit((nodes, weighted), operator=operator, workers=2), alone)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -2], "edge 1 has the weight -2"), ([np.nan, 1], "edge 0 .* nan"), ([1], "each of the 2 edges")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(GpnError, match=message):
        Graph.from_arrays([[0, 1], [1, 2]], np.ones(3), weights=weights)


def test_a_pyg_graph_brings_its_features_split_and_weights():
    from torch_geometric.data import Data, HeteroData

    content = {name: torch.from_numpy(values) for name, values in arrays().items()}
    weights, mask = torch.rand(360, generator=torch.Generator().manual_seed(0)), torch.arange(120) < 30
    known = {name: content[name] for name in ("edge_index", "y")}
    graph = gpn_dgl.read_graph(Data(content["x"], **known, edge_weight=weights, train_mask=mask, val_mask=~mask))
    expected = Graph.from_arrays(content["edge_index"], content["x"], content["y"], mask, ~mask, weights=weights)
    assert graph.fingerprint() == expected.fingerprint()

    featureless = Data(**known, num_nodes=120)
    model = fit(featureless)
    assert model.predict(featureless, device="cpu").prediction.equals(model.predict().prediction)
    with pytest.raises(GpnError, match="to_homogeneous"):
        gpn_dgl.read_graph(HeteroData())
