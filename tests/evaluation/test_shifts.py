import numpy as np
import pytest

from gpn_dgl.evaluation.shifts import noise_rows, shifted
from tests.support import arrays, graph_of


def pairs(topology):
    return {(low, high) for low, high in zip(*topology.adjacency().nonzero(), strict=True) if low < high}


@pytest.mark.parametrize("kind", ["random", "dice"])
def test_a_shift_replaces_that_share_of_the_edges(kind):
    graph = graph_of(arrays(200))
    labels = np.where(np.arange(200) < 10, -1, graph.labels)
    before, after = pairs(graph.topology), pairs(shifted(graph.topology, labels, kind, 0.3, np.random.default_rng(0)))
    assert len(before - after) == len(after - before) == round(0.3 * len(before))
    dropped, added = ({labels[a] == labels[b] for a, b in edges} for edges in (before - after, after - before))
    assert (dropped, added) == (({True}, {False}) if kind == "dice" else ({True, False}, {True, False}))


def test_a_complete_graph_has_no_room_for_new_edges_and_keeps_its_own():
    graph = graph_of(arrays(6) | {"edge_index": np.stack(np.triu_indices(6, 1))})
    assert shifted(graph.topology, graph.labels, "random", 0.5, np.random.default_rng(0)).edges == 15


def test_the_two_noises():
    bernoulli, normal = (noise_rows(kind, 200, 100, np.random.default_rng(0)) for kind in ("bernoulli", "normal"))
    np.testing.assert_allclose(bernoulli.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose([(bernoulli > 0).mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.02)
