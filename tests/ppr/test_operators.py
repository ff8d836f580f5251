import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl import Graph, Settings
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.operators import build_operator
from tests import truth
from tests.support import arrays, graph_of

OPERATORS = pytest.mark.parametrize("operator", ["push", "power"])


def matrix_of(edges, nodes, **settings):
    return gpn_dgl.diffusion(Graph.from_arrays(edges, np.ones(nodes)), Settings(**settings))(torch.eye(nodes)).numpy()


def built(content, **settings):
    topology = graph_of(content).topology
    return build_operator(topology, topology.fingerprint, Settings(**settings), Group(torch.device("cpu")))


def test_power_iteration_is_the_papers_polynomial():
    edges = arrays(50)["edge_index"]
    expected = truth.power_ppr(truth.adjacency(edges, 50), 0.2, 7)
    np.testing.assert_allclose(matrix_of(edges, 50, operator="power", teleport=0.2, power_steps=7), expected, atol=1e-6)


@pytest.mark.parametrize("evening", ["none", "mild", "strong"])
def test_push_rows_are_the_largest_entries_evened_and_scaled_to_sum_one(evening):
    edges = arrays(50)["edge_index"]
    ours, exact = (
        matrix_of(edges, 50, epsilon=1e-8, top_k=6, evening=evening),
        truth.ppr(truth.adjacency(edges, 50), 0.1),
    )
    kept = np.where(ours > 0, exact, 0)
    np.testing.assert_allclose(np.sort(kept)[:, -6:], np.sort(exact)[:, -6:], atol=1e-6)
    mild, strong = (kept**3 / truth.adjacency(edges, 50).sum(0)) ** 0.25, kept**0.5 * (1 + 1.5 * np.eye(50))
    kept = {"none": kept, "mild": mild, "strong": strong}[evening]
    np.testing.assert_allclose(ours, kept / kept.sum(1, keepdims=True), atol=1e-5)


@OPERATORS
def test_isolated_nodes_keep_their_own_evidence_the_last_one_too(operator):
    matrix, isolated = matrix_of([[1, 2], [2, 4]], 6, operator=operator), [0, 3, 5]
    np.testing.assert_allclose(matrix[isolated], np.eye(6)[isolated], atol=1e-6)
    np.testing.assert_allclose(matrix[:, isolated], np.eye(6)[:, isolated], atol=1e-6)


@OPERATORS
def test_without_edges_it_is_the_identity(operator):
    np.testing.assert_allclose(matrix_of([], 4, operator=operator), np.eye(4), atol=1e-6)


def test_the_report_gives_the_mass_kept_and_the_error():
    content = arrays(80)
    exact = truth.ppr(truth.adjacency(content["edge_index"], 80), 0.1)
    fine, coarse = built(content, epsilon=1e-8, top_k=5).report, built(content, epsilon=1e-3, top_k=80).report
    assert fine["mass_kept_mean"] == pytest.approx(np.sort(exact)[:, -5:].sum(1).mean(), abs=1e-5)
    assert fine["mass_kept_min"] == pytest.approx(np.sort(exact)[:, -5:].sum(1).min(), abs=1e-5)
    assert coarse["row_error_mean"] == pytest.approx(1 - coarse["mass_kept_mean"], abs=1e-5)
    assert coarse["row_error_max"] == pytest.approx(1 - coarse["mass_kept_min"], abs=1e-5)


@pytest.mark.usefixtures("empty_cache")
def test_the_cache_is_keyed_by_the_edges_and_the_settings():
    content = arrays()
    assert not built(content).report["reused"]
    assert built({**content, "x": content["x"] + 1, "edge_index": content["edge_index"][::-1]}).report["reused"]
    assert not built({**content, "edge_index": content["edge_index"][:, 5:]}).report["reused"]
    for change in ({"teleport": 0.2}, {"epsilon": 1e-3}, {"top_k": 8}):
        assert not built(content, **change).report["reused"]


@pytest.mark.usefixtures("empty_cache")
def test_a_damaged_cache_entry_is_rebuilt():
    file = built(arrays()).folder / "nodes.npy"
    whole = file.read_bytes()
    file.write_bytes(whole[:-4] + b"\xff" * 4)
    assert not built(arrays()).report["reused"]
    assert file.read_bytes() == whole
