import numpy as np
import pytest
import torch

from gpn_dgl.data.topology import Topology
from gpn_dgl.kernels.push import ForwardPush
from tests import truth
from tests.support import arrays


def push(topology, sources, *parameters):
    return ForwardPush(topology, *parameters)(sources)


def as_dense(rows, nodes):
    dense = np.zeros((len(rows.nodes), nodes))
    np.add.at(dense, (np.arange(len(dense))[:, None], rows.nodes), rows.weights)
    return dense


@pytest.mark.parametrize(("teleport", "epsilon"), [(0.1, 2e-3), (0.5, 1e-5), (1.0, 1e-4)])
def test_stays_within_its_bound_of_a_dense_solve(device, teleport, epsilon):
    hub = np.stack([np.zeros(37, int), np.arange(1, 38)])  # more neighbours than a warp has lanes
    edges, nodes = np.hstack([arrays(42, degree=1)["edge_index"], hub]), 43
    sources = np.array([0, 7, 42, 41, 20])  # 42 is isolated
    matrix = truth.adjacency(edges, nodes)

    rows = push(Topology.from_edges(edges, nodes), sources, teleport, epsilon, nodes, device)

    error = truth.ppr(matrix, teleport)[sources] - as_dense(rows, nodes)
    assert (error >= -1e-6).all()
    assert (error <= epsilon * matrix.sum(1) + 1e-6).all()
    np.testing.assert_allclose(rows.unsettled, error.sum(1), atol=1e-5)


@pytest.mark.parametrize(("spread", "scale"), [(1, 1), (1, 1e20), (8, 1)])
def test_weighted_rows_approach_a_dense_solve_from_below(device, spread, scale):
    edges, sources = np.hstack([arrays(42, degree=2)["edge_index"], [np.zeros(37, int), np.arange(1, 38)]]), [0, 7, 42]
    weights = scale * np.random.default_rng(0).lognormal(0, spread, edges.shape[1])
    rows = push(Topology.from_edges(edges, 43, weights), np.array(sources), 0.4, 1e-4, 43, device)
    error = truth.ppr(truth.weighted_adjacency(edges, weights, 43), 0.4)[sources] - as_dense(rows, 43)
    assert error.min() >= -1e-6
    assert error.max() <= 2e-3
    np.testing.assert_allclose(rows.unsettled, error.sum(1), atol=1e-5)


def test_every_row_of_a_larger_graph_stays_within_the_bound():
    edges = arrays(600)["edge_index"]
    matrix = truth.adjacency(edges, 600)
    rows = push(Topology.from_edges(edges, 600), np.arange(600), 0.1, 1e-4, 600, torch.device("cpu"))
    error = truth.ppr(matrix, 0.1) - as_dense(rows, 600)
    assert error.min() >= -1e-6
    assert 0.1e-4 < (error / matrix.sum(1)).max() <= 1e-4


@pytest.mark.parametrize("top_k", [1, 5, 33])
def test_keeps_the_largest_entries(device, top_k):
    topology, sources = Topology.from_edges(arrays(90)["edge_index"], 90), np.array([3, 50])
    whole, cut = (as_dense(push(topology, sources, 0.3, 2e-3, k, device), 90) for k in (90, top_k))
    np.put_along_axis(whole, np.argsort(-whole, axis=1, kind="stable")[:, top_k:], 0, axis=1)
    np.testing.assert_array_equal(cut, whole)


def test_ties_go_to_the_lower_id(device):
    star = Topology.from_edges([[9] * 9, range(9)], 10)
    assert sorted(push(star, np.array([9]), 0.5, 1e-3, 4, device).nodes[0]) == [0, 1, 2, 9]


def test_a_hub_gets_a_real_row_and_appears_in_its_neighbours_rows(device):
    leaves, epsilon = 60, 0.05  # the hub's degree is three times 1/epsilon
    edges = np.array([[0] * leaves + [1, 1, 2], [*range(1, leaves + 1), 2, 3, 3]])
    rows = as_dense(push(Topology.from_edges(edges, 61), np.array([0, 60]), 0.3, epsilon, 8, device), 61)
    exact = truth.ppr(truth.adjacency(edges, 61), 0.3)
    assert np.count_nonzero(rows[0]) == 8
    assert {1, 2, 3} <= set(np.flatnonzero(rows[0]))  # the clique holds more than the other leaves
    kept = rows[0] > 0
    np.testing.assert_allclose(rows[0, kept], exact[0, kept], rtol=0.15)
    assert rows[1, 0] > 0.5 * exact[60, 0]


def test_a_row_does_not_depend_on_the_other_sources(device):
    topology = Topology.from_edges(arrays(60)["edge_index"], 60)
    together = push(topology, np.arange(7), 0.4, 5e-3, 6, device)
    alone = push(topology, np.array([6]), 0.4, 5e-3, 6, device)
    for many, one in zip(together, alone, strict=True):
        np.testing.assert_array_equal(many[6:], one)


@pytest.mark.parametrize(("epsilon", "hub"), [(0.02, 0), (0.05, 150)], ids=["collisions", "outgrown"])
def test_a_hashed_table_gives_the_rows_of_one_with_a_slot_for_each_node(device, epsilon, hub):
    edges = np.hstack([arrays(200)["edge_index"], [np.zeros(hub, int), np.arange(hub)]])
    ids = np.sort(np.random.default_rng(0).choice(50_000, 200, replace=False))
    sources = np.array([0, 3, 170, 199, 40])
    small = push(Topology.from_edges(edges, 200), sources, 0.2, epsilon, 16, device)
    spread = push(Topology.from_edges(ids[edges], 50_000), ids[sources], 0.2, epsilon, 16, device)
    np.testing.assert_array_equal(as_dense(spread, 50_000)[:, ids], as_dense(small, 200))
    exact = truth.ppr(truth.adjacency(edges, 200), 0.2)[sources]
    assert (as_dense(small, 200) <= exact + 1e-6).all()
    np.testing.assert_allclose(spread.unsettled, small.unsettled, atol=1e-6)
    assert (spread.unsettled > 0).all()
