import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl import Settings
from gpn_dgl.bench import measure, plain
from gpn_dgl.bench.floors import Floors
from gpn_dgl.bench.graphs import SHAPES, subgraph, write_generated
from gpn_dgl.bench.machine import Ceilings
from gpn_dgl.cli.bench_flags import GENERATED
from gpn_dgl.training.footprint import Footprint
from tests import truth
from tests.support import arrays, graph_of


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_baseline_computes_the_methods_loss():
    content, settings = arrays(30), Settings(hidden=(7, 5), latent=3, flow_layers=4)
    x, y = torch.from_numpy(content["x"]), torch.from_numpy(content["y"])
    torch.manual_seed(0)
    model = plain.FeatureCounts(8, y.bincount() / 30, settings).eval()
    adjacency = plain.normalised_adjacency(content["edge_index"], 30, torch.device("cpu"))
    loss = plain.bayesian_loss(1 + plain.diffuse(adjacency, model(x), 0.2), y, 0.1)

    layers = torch.nn.ModuleList(part for part in model.encoder if isinstance(part, torch.nn.Linear))
    weights = {f"encoder.layers.{name}": value for name, value in truth.in_float64(layers).items()}
    weights |= {f"flows.{name}": value for name, value in truth.in_float64(model).items() if "." not in name}
    counts = truth.feature_counts(weights | {"class_share": torch.full((3,), 1 / 3)}, x.double())
    ppr = torch.from_numpy(truth.power_ppr(truth.adjacency(content["edge_index"], 30), 0.2, 5))
    assert loss.item() == pytest.approx(truth.loss(1 + ppr @ counts, y, 0.1).item(), rel=1e-5)


def test_a_generated_graph_has_its_shape_hubs_and_homophily_and_follows_its_seed(tmp_path):
    assert list(SHAPES) == GENERATED
    for name, seed in [("a", 0), ("again", 0), ("other", 1)]:
        write_generated("arxiv-like", 0.05, seed, tmp_path / f"{name}.npz")
    graph, again, other = (gpn_dgl.read_graph(tmp_path / f"{name}.npz") for name in ("a", "again", "other"))
    assert graph.fingerprint() == again.fingerprint() != other.fingerprint()
    assert graph.features.shape == (8467, 128)
    assert np.mean(graph.roles == 1) == pytest.approx(0.537, abs=1e-3)
    assert graph.topology.degrees.max() > 30 * graph.topology.degrees.mean()
    assert 0.6 < np.equal(*graph.labels[np.load(tmp_path / "a.npz")["edge_index"]]).mean() < 0.7


@pytest.mark.parametrize(
    ("name", "is_awkward"),
    [
        ("huge-hubs", lambda graph: graph.topology.degrees.max() > 0.3 * graph.topology.nodes),
        ("many-isolated", lambda graph: 0.79 < np.mean(graph.topology.degrees == 1) < 0.81),  # the self-loop
        ("many-classes", lambda graph: len(np.unique(graph.labels)) == 172),
        ("wide-sparse", lambda graph: graph.features.shape[1] == 200_000 and graph.features.nnz <= 60 * 5000),
    ],
)
def test_an_awkward_graph_is_what_its_name_says(name, is_awkward, tmp_path):
    write_generated(name, 0.05, 0, tmp_path / "g.npz")
    assert is_awkward(gpn_dgl.read_graph(tmp_path / "g.npz"))


def test_a_subgraph_keeps_the_edges_among_its_nodes():
    content, nodes = arrays(), np.arange(0, 120, 2)
    part = subgraph(graph_of(content), nodes)
    expected = truth.adjacency(content["edge_index"], 120)[nodes][:, nodes]
    np.testing.assert_array_equal(part.topology.adjacency().toarray(), expected)
    np.testing.assert_array_equal(part.features, content["x"][nodes])


@pytest.mark.parametrize(("each", "samples"), [(0.125, 8), (2, 3), (20, 2), (40, 1)])
def test_quick_work_is_repeated_more_often_and_slow_work_less(monkeypatch, each, samples):
    clock = [0.0]
    monkeypatch.setattr(measure.time, "perf_counter", lambda: clock[0])

    def once():
        clock[0] += each
        return each

    assert measure.repeated(once, runs=3) == [each] * samples


def test_floors_worked_by_hand():
    settings = Settings(hidden=(5,), latent=2, flow_layers=1, top_k=4)
    sizes = Footprint(settings, 10, 20, features=3, stored_per_row=None, classes=2, workers=1, own_nodes=10)
    computing = Floors(Ceilings({"float32": 1, "bfloat16": 2}, 1e9, 1e9), sizes)
    first, second, flows, row = 2 * 3 * 5, 2 * 5 * 2, 2 * (4 * 2 + 12), 2 * 4 * 2
    assert computing.predict() == 10 * (first + second + flows + row)
    assert computing.step(6, 5, "bfloat16") == 6 * ((2 * first + 3 * second) / 2 + 3 * flows) + 5 * 2 * row
    moving = Floors(Ceilings({"float32": 1e9}, 1, 1), sizes)
    assert moving.predict() == 10 * (3 * 4 + 3 * 2 * 4 + 4 * 8)
