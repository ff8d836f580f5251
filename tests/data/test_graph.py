import logging

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from gpn_dgl import GpnError, Graph
from gpn_dgl.data.split import Role, drawn_split
from gpn_dgl.data.targets import UNSEEN, Targets
from tests.support import arrays, assert_same_graph, graph_of


def test_repeated_edges_and_self_loops_become_a_simple_graph_and_are_counted(caplog):
    with caplog.at_level(logging.INFO, "gpn_dgl"):
        graph = Graph.from_arrays([[0, 1, 0, 2, 2, 2], [1, 0, 1, 2, 2, 1]], np.ones((4, 2)))
    expected = [[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]]
    assert graph.topology.adjacency().toarray().tolist() == expected
    assert graph.to_dgl().adj_external(scipy_fmt="csr").toarray().tolist() == expected
    assert "6 read, 2 repeated or reversed merged, 2 self-loops" in caplog.text
    assert "2 undirected, 1 isolated" in caplog.text


def test_an_edge_repeated_256_times_is_still_there():
    assert Graph.from_arrays([[0] * 256, [1] * 256], np.ones(2)).topology.edges == 1


def test_other_spellings_of_the_same_arrays_give_the_same_graph():
    content = arrays()
    edges, in_train = content["edge_index"], np.isin(np.arange(120), content["train_idx"])
    for change in (
        {"edge_index": edges.T},
        {"edge_index": edges[::-1, ::-1].astype(float)},
        {"edge_index": edges.astype(np.uint8)},
        {"x": np.asfortranarray(content["x"], np.float64)},
        {"x": sp.coo_array(content["x"])},
        {"x": torch.tensor(content["x"], requires_grad=True)},
        {"x": torch.tensor(content["x"]).to_sparse()},
        {"y": content["y"][:, None].astype(np.float32)},
        {"train_idx": in_train},
        {"train_idx": in_train.astype(np.uint8)},
        {"train_idx": np.repeat(content["train_idx"], 2)},
    ):
        assert_same_graph(graph_of(content | change), graph_of(content))


def test_mostly_empty_features_are_sparse_however_they_come():
    dense, sparse = (Graph.from_arrays([], form(np.eye(40))) for form in (np.asarray, sp.csc_matrix))
    assert sp.issparse(dense.features)
    assert_same_graph(dense, sparse)


def test_nan_and_negative_labels_are_unlabelled_and_in_no_set():
    graph = Graph.from_arrays([], np.ones(5), [0, np.nan, 1, -7, np.nan], train=[0, 1, 2], test=[3, 4])
    assert graph.labels.tolist() == [0, -1, 1, -1, -1]
    assert graph.roles.tolist() == [Role.TRAIN, Role.NONE, Role.TRAIN, Role.NONE, Role.NONE]


def with_value(array, index, value):
    array = np.array(array, np.float64)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": with_value(arrays()["x"], (17, 3), np.nan)}, "feature 3 of node 17 is NaN"),
        ({"x": with_value(arrays()["x"], (0, 7), -np.inf)}, "feature 7 of node 0 is infinite"),
        ({"x": with_value(arrays()["x"], (1, 1), 1e60)}, "too large for float32"),
        ({"x": sp.csr_matrix(with_value(np.eye(120), (9, 4), np.nan))}, "feature 4 of node 9 is NaN"),
        ({"x": np.ones((120, 0))}, "a row for each node"),
        ({"x": np.full((120, 2), "a")}, "real numbers"),
        ({"edge_index": [[0, 1, 2], [1, 120, 3]]}, "edge 1 names node 120, which is out of range"),
        ({"edge_index": [[0, 1, -1], [1, 2, 3]]}, "edge 2 names node -1"),
        ({"edge_index": [[0, 1, 2], [1, 2, 2**32 + 1]]}, "edge 2 names node 4294967297"),
        ({"edge_index": [[0, 1.5, 2], [1, 2, 3]]}, "edge 1 names node 1.5"),
        ({"edge_index": np.zeros((3, 5), int)}, r"shape \(2, E\)"),
        ({"y": np.zeros(119)}, "each of the 120 nodes"),
        ({"y": np.eye(120, 3)}, "one class for each"),
        ({"y": with_value(np.zeros(120), 4, 0.5)}, "label of node 4 is 0.5"),
        ({"y": with_value(np.zeros(120), 4, np.inf)}, "label of node 4 is inf"),
        ({"train_idx": [5], "valid_idx": [6], "test_idx": [7, 5]}, "training and test sets overlap in 1 .* node 5"),
        ({"test_idx": [120]}, "test set entry 0 names node 120"),
        ({"train_idx": np.ones((120, 10), bool)}, "one split, not several"),
        ({"valid_idx": np.ones(7, bool)}, "validation mask has 7 entries"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(change, message):
    with pytest.raises(GpnError, match=message):
        graph_of(arrays() | change)


def test_a_drawn_split_follows_the_papers_shares_in_every_class():
    labels = np.repeat([4, -1, 0, 9], [400, 30, 1000, 3])
    roles = drawn_split(labels, seed=0)
    sizes = {label: np.bincount(roles[labels == label], minlength=4).tolist() for label in (4, -1, 0, 9)}
    assert sizes == {4: [0, 20, 57, 323], -1: [30, 0, 0, 0], 0: [0, 50, 142, 808], 9: [0, 1, 0, 2]}
    assert (roles == drawn_split(labels, seed=0)).all()
    assert (roles != drawn_split(labels, seed=1)).any()


def test_the_classes_are_those_of_the_training_nodes():
    targets = Targets.from_labels(np.array([30, 10, 30, 20, 99, 10]), np.array([1, 1, 1, 2, 3, 3]), 0)
    assert targets.classes.tolist() == [10, 30]
    assert targets.index.tolist() == [1, 0, 1, UNSEEN, UNSEEN, 0]
    assert targets.class_counts.tolist() == [1, 2]
    assert targets.seen(Role.TEST).tolist() == [5]
