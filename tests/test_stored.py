"""What each release stored still opens, and gives the predictions that it gave."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import gpn_dgl
from gpn_dgl import GpnError
from gpn_dgl.config_file import read_config
from gpn_dgl.data.shards import SHARDS
from gpn_dgl.parallel.operators import PPR_ROWS
from gpn_dgl.training.checkpoint import CHECKPOINT
from gpn_dgl.training.node_record import NODES
from gpn_dgl.training.run_folder import RUN
from gpn_dgl.training.saved import MODEL
from tests.support import STORED, during_steps, probabilities


@pytest.mark.parametrize("kind", [SHARDS, PPR_ROWS, RUN, MODEL, NODES, CHECKPOINT], ids=lambda kind: kind.name)
def test_every_version_of_a_format_has_a_stored_example(kind):
    texts = [file.read_text() for file in STORED.rglob("*.json")]
    texts += [safe_open(file, "pt").metadata()["gpn-dgl"] for file in STORED.rglob("*.safetensors")]
    versions = {header["version"] for header in map(json.loads, texts) if header.get("format") == kind.name}
    assert versions == set(range(1, kind.version + 1))


@pytest.mark.parametrize("data", ["tables", "shards-2"])
def test_a_version_2_checkpoint_resumes_to_the_stored_model(tmp_path, data):
    run = shutil.copytree(STORED / "checkpoint-2", tmp_path / "run")
    with during_steps({}) as taken:
        model = gpn_dgl.fit(STORED / data, run, config=run / "config.yaml", progress=False)
    assert taken[0] == 10
    stored = pd.read_parquet(STORED / "model-3" / "predictions.parquet")
    pd.testing.assert_frame_equal(model.predict(), stored, rtol=1e-3, atol=1e-4)


def test_a_version_1_checkpoint_resumes(tmp_path):
    run = shutil.copytree(STORED / "checkpoint-1", tmp_path / "run")
    with during_steps({}) as taken:
        model = gpn_dgl.fit(STORED / "graph.npz", run, config=run / "config.yaml", progress=False)
    assert taken == list(range(10, 16))
    np.testing.assert_allclose(probabilities(model.predict()), np.load(STORED / "probabilities.npy"), atol=1e-4)


def test_a_run_from_before_the_variants_resumes_by_the_command_that_began_it(tmp_path):
    run, saved_settings = (
        shutil.copytree(STORED / "checkpoint-1", tmp_path / "run"),
        read_config(STORED / "checkpoint-1/config.yaml"),
    )
    typed = {name: saved_settings[name] for name in ("epochs", "hidden", "latent", "flow_layers", "top_k")}
    model = gpn_dgl.fit(STORED / "graph.npz", run, progress=False, **typed)
    np.testing.assert_allclose(probabilities(model.predict()), np.load(STORED / "probabilities.npy"), atol=1e-4)


@pytest.mark.parametrize("run", ["model-1", "model-2"])
def test_an_earlier_model_predicts_what_it_stored_and_its_config_trains_it_again(run):
    model, graph = gpn_dgl.load(STORED / run), STORED / "graph.npz"
    again = gpn_dgl.fit(graph, config=STORED / run / "config.yaml", progress=False)
    for scores in (
        model.predict(graph, device="cpu"),
        model.predict(STORED / "shards-1", device="cpu"),
        again.predict(),
    ):
        np.testing.assert_allclose(scores, model.predict(), rtol=1e-3, atol=1e-4)
    assert model.explain(3, STORED / "shards-1").evidence == pytest.approx(model.predict().evidence[3], rel=1e-3)
    with pytest.raises(GpnError, match="give the data as well"):
        model.explain(3)


@pytest.mark.parametrize(
    ("run", "data"), [("model-3", "tables"), ("model-3", "shards-2"), ("model-3-structure", "tables")]
)
def test_a_stored_model_of_tables_makes_the_same_features_of_them(run, data):
    model = gpn_dgl.load(STORED / run)
    stored = model.predict()
    pd.testing.assert_frame_equal(model.predict(STORED / data, device="cpu"), stored, rtol=1e-3, atol=1e-4)
    assert model.explain("n7").evidence == pytest.approx(stored.evidence[7], rel=1e-3)
