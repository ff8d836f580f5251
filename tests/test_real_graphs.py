"""Against the authors' weights and on real graphs. These need GPN_DGL_TEST_DATA."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import gpn_dgl
from gpn_dgl import GPN, FeatureScaling, Settings
from gpn_dgl.cli import main
from gpn_dgl.evaluation.shifts import NOISES, noise_rows
from gpn_dgl.parallel.sharding import shards_for
from gpn_dgl.parallel.team import assembled_team
from gpn_dgl.training.jobs import PredictJob
from gpn_dgl.training.saved import Trained
from gpn_dgl.training.sizing import Sizes
from tests.support import assert_same_result, fit, needs_gpu, probabilities, saved, written

AUTHORS_NAMES = {
    **{f"encoder.layers.{depth}.weight": f"w{depth + 1}" for depth in (0, 1)},
    **{f"encoder.layers.{depth}.bias": f"b{depth + 1}" for depth in (0, 1)},
    **{f"flows.{name}": name for name in ("centre", "raw_a", "raw_b")},
}


@pytest.fixture(scope="module")
def authors(real_data):
    return dict(np.load(real_data / "official-cora-ml" / "trained.npz"))


@pytest.fixture(scope="module")
def cora(real_data, authors, tmp_path_factory):
    """CoraML with the authors' split."""
    split = {name: value for name, value in authors.items() if name.endswith("_idx")}
    content = dict(np.load(real_data / "gnn-benchmark" / "cora_ml.npz"))
    return saved(tmp_path_factory.mktemp("cora") / "cora.npz", content | split)


def authors_model(authors, cora):
    settings = Settings(preset="paper")
    network = GPN(2879, np.bincount(gpn_dgl.read_graph(cora).labels[authors["train_idx"]]), settings)
    weights = {ours: torch.from_numpy(authors[theirs]) for ours, theirs in AUTHORS_NAMES.items()}
    network.load_state_dict(network.state_dict() | weights)
    return Trained(network.eval(), FeatureScaling(settings.scaling), np.arange(7), settings)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("device_type", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_alpha_matches_the_authors(authors, cora, workers, device_type):
    with assembled_team(workers, device_type) as team:
        predictions = team.run(
            PredictJob(shards_for(cora, workers), authors_model(authors, cora), Sizes(700))
        ).to_pandas()
    alpha = probabilities(predictions) * predictions.evidence.to_numpy()[:, None]
    np.testing.assert_allclose(alpha, authors["alpha"], rtol=1e-4)


def test_alpha_matches_the_authors_through_the_triton_kernels(authors, cora, triton_device):
    model, graph = authors_model(authors, cora), gpn_dgl.read_graph(cora)
    network = model.network.to(triton_device)
    posterior = network(
        network.inputs(model.scaling(graph.features)), gpn_dgl.diffusion(graph, model.settings, triton_device)
    )
    np.testing.assert_allclose(posterior.alpha.numpy(force=True), authors["alpha"], rtol=1e-4)


def test_the_paper_preset_reaches_80_percent_on_the_authors_split(cora):
    runs = [fit(cora, preset="paper", seed=seed, epochs=Settings().epochs) for seed in range(5)]
    assert np.mean([run.metrics["test"]["accuracy"] for run in runs]) >= 0.8


@pytest.mark.parametrize(
    ("name", "least"),
    [("cora_ml", 0.82), ("citeseer", 0.84), ("amazon_electronics_photo", 0.91), ("ms_academic_cs", 0.93)],
)
def test_the_defaults_train_real_graphs(real_data, name, least):
    graph = gpn_dgl.read_graph(real_data / "gnn-benchmark" / f"{name}.npz")
    model = gpn_dgl.fit(graph, split_seed=100)
    assert model.metrics["test"]["accuracy"] >= least
    assert model.metrics["test"]["ece"] <= 0.04

    rng, features = np.random.default_rng(0), sp.csr_matrix(graph.features)
    odd = [np.zeros_like(features[0].toarray()), 1e6 * features[0].toarray()]
    noise = [noise_rows(kind, 50, features.shape[1], rng) for kind in NOISES]
    grown = sp.vstack([features, sp.csr_matrix(np.vstack([*odd, *noise, noise[0] > 0]))])
    doubt = model.predict(gpn_dgl.Graph.from_arrays([], grown)).epistemic_features.to_numpy()
    clean, odd, *noisy = np.split(doubt, len(graph.labels) + np.array([0, 2, 52, 102]))
    assert odd.min() >= np.quantile(clean, 0.99)
    assert min(np.mean(each[:, None] > clean) for each in noisy) >= 0.95


def test_the_defaults_find_left_out_classes(cora, tmp_path):
    results = gpn_dgl.evaluate(cora, tmp_path, splits=1, methods="gpn", experiments="left-out")["results"]
    assert results["left-out"]["gpn"]["epistemic_auroc"]["mean"] >= 0.91


def test_the_amazon_preset_trains_photos(real_data):
    photos = real_data / "gnn-benchmark" / "amazon_electronics_photo.npz"
    assert gpn_dgl.fit(photos, preset="paper-amazon").metrics["test"]["accuracy"] >= 0.87


def test_the_tables_of_cora_train_as_they_are(real_data, tmp_path):
    shutil.unpack_archive(real_data / "other" / "cora-linqs.zip", tmp_path)
    assert main(["train", str(tmp_path / "cora" / "cora"), "--out", str(tmp_path / "run")]) == 0
    model = gpn_dgl.load(tmp_path / "run")
    assert model.metrics["test"]["accuracy"] >= 0.75
    labels = pd.read_csv(tmp_path / "cora/cora/cora.content", sep="\t", header=None, dtype=str, index_col=0)[1434]
    assert (model.predict().set_index("node_id").prediction == labels).mean() >= 0.75


def test_tolokers_as_tables_gives_the_result_of_its_arrays(real_data, tmp_path):
    content = np.load(real_data / "other" / "tolokers.npz")
    features, labels, edges = content["node_features"], content["node_labels"], content["edges"]
    masks = [content[f"{name}_masks"][0] for name in ("train", "val", "test")]
    nodes = pd.DataFrame(features).assign(
        id=range(len(labels)), label=labels, split=np.select(masks, ["train", "val", "test"], "")
    )
    from_tables = fit(written(tmp_path, nodes, pd.DataFrame(edges, columns=["src", "dst"]))).predict()
    assert from_tables.astype({"node_id": int}).equals(
        fit(gpn_dgl.Graph.from_arrays(edges, features, labels, *masks)).predict()
    )


def test_three_workers_give_the_same_result_on_cora(cora):
    assert_same_result(fit(cora, workers=3), fit(cora))


def test_the_defaults_train_wide_dense_features_such_as_text_embeddings(cora):
    graph = gpn_dgl.read_graph(cora)
    embedded = graph.features @ np.random.default_rng(0).standard_normal((2879, 768), np.float32)
    assert gpn_dgl.fit(replace(graph, features=embedded)).metrics["test"]["accuracy"] >= 0.76
