import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from gpn_dgl import GpnError, Settings
from gpn_dgl.memory import GIB
from gpn_dgl.parallel import operators
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.team import Team
from gpn_dgl.training import plan, room
from gpn_dgl.training.footprint import Footprint
from gpn_dgl.training.sizing import Sizes, training_sizes
from tests.support import arrays, assert_same_result, fit, graph_of, probabilities, python, saved

PAPERS_100M = Footprint(
    Settings(preset="arxiv", precision="bfloat16"),
    nodes=111_059_956,
    edges=1_615_685_872,
    features=128,
    stored_per_row=None,
    classes=172,
    workers=8,
    own_nodes=13_882_495,
    train=1_207_179,
    valid=125_265,
)


@pytest.fixture
def fit_with(monkeypatch):
    def fit_with(sizes, data, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(plan, "training_sizes", lambda *_: sizes)
            return fit(data, **settings)

    return fit_with


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (arrays()["x"], {}),
        (sp.random(120, 200, 0.05, "csr", random_state=0), {}),
        (arrays()["x"], {"operator": "power", "precision": "bfloat16"}),
    ],
    ids=["dense", "sparse", "power"],
)
def test_streaming_changes_no_bit_and_blocks_change_only_the_rounding(fit_with, x, settings):
    content = arrays() | {"x": x}
    resident, *streamed = (fit_with(Sizes(25, 0, rows), content, **settings) for rows in (120, 60, 0))
    for model in streamed:
        assert model.predict().equals(resident.predict())
    if not settings:
        whole = fit(content)
        assert_same_result(resident, whole)
        assert resident.metrics["test"] == pytest.approx(whole.metrics["test"], abs=1e-4)


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("operator", ["push", "power"])
def test_two_workers_that_stream_give_the_result_of_one_that_does_not(fit_with, operator):
    assert_same_result(fit_with(Sizes(7), arrays(), workers=2, operator=operator), fit(arrays(), operator=operator))


def test_rows_pushed_in_blocks_are_the_same_files(tmp_path, monkeypatch):
    whole = fit(arrays())
    monkeypatch.setenv("GPN_DGL_CACHE", str(tmp_path))
    monkeypatch.setattr(operators, "_BLOCK_ENTRIES", 32 * 7)
    pieced = fit(arrays())
    assert pieced.metrics["ppr"] == whole.metrics["ppr"] | {"reused": False}
    for name in ("nodes", "weights", "unsettled"):
        np.testing.assert_array_equal(*(np.load(run.path / "ppr" / f"{name}.npy") for run in (whole, pieced)))


@pytest.mark.parametrize(("name", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_predictions_written_in_blocks_are_whole_and_in_order(tmp_path, name, read):
    model = fit(arrays(600))
    assert model.write_predictions(tmp_path / name, graph_of(arrays(600)), device="cpu", memory=2e-4) == 600
    written = read(tmp_path / name)
    assert written.node_id.tolist() == list(range(600))
    np.testing.assert_allclose(probabilities(written), probabilities(model.predict()), atol=1e-5)


def test_a_batch_that_does_not_fit_is_cut_and_the_run_remembers_it(caplog):
    model = fit(arrays(3000), memory=1e-3, epochs=2, top_k=32)
    batch_size = model.settings.batch_size
    assert 0 < batch_size < 1000
    assert f"batches of at most {batch_size}" in caplog.text
    assert_same_result(model, fit(arrays(3000), config=model.path / "config.yaml", memory=0, epochs=2))
    assert fit(arrays(3000), model.path, epochs=2, top_k=32).metrics == model.metrics


def test_a_graph_that_cannot_fit_is_refused_before_a_run_is_replaced(tmp_path):
    before = fit(arrays(3000), tmp_path, epochs=1).predict()
    with pytest.raises(GpnError, match=r"training needs about .* a worker has 1.0 MiB; .*top_k; a smaller batch_size"):
        fit(arrays(3000), tmp_path, overwrite=True, memory=1e-3, batch_size=1000, top_k=32)
    with pytest.raises(GpnError, match=r"for the adjacency matrix.*: the push operator; more memory; more workers"):
        fit(arrays(3000), tmp_path, overwrite=True, memory=5e-4, operator="power")
    assert pd.read_parquet(tmp_path / "predictions.parquet").equals(before)


def test_sizes_for_a_graph_past_2_to_the_31():
    assert training_sizes(PAPERS_100M, 64 * GIB, "cuda").batch_size == 0
    tight = training_sizes(PAPERS_100M, 12 * GIB, "cuda")
    assert sum(PAPERS_100M.training(tight.block_rows, tight.batch_size).values()) <= 12 * GIB
    assert sum(PAPERS_100M.training(tight.block_rows, tight.batch_size + 256).values()) > 12 * GIB
    with pytest.raises(GpnError, match=r"after training needs .* 71.2 GiB for the nodes' own pseudo-counts"):
        training_sizes(replace(PAPERS_100M, workers=1, own_nodes=PAPERS_100M.nodes), 64 * GIB, "cuda")


def test_workers_that_share_a_gpu_share_its_memory_and_each_must_hold_the_edges(monkeypatch):
    monkeypatch.setattr(room, "require_host_memory", lambda *_: None)
    card = SimpleNamespace(total_memory=40 * GIB)
    gpus = {"device_count": 4, "get_device_properties": card, "mem_get_info": (30 * GIB, 40 * GIB)}
    for name, answer in (gpus | {"memory_reserved": GIB, "memory_allocated": GIB}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    def gib_for(workers, limit=0):
        return room.room_for_each_worker(PAPERS_100M, Team(Group(torch.device("cuda")), workers, workers), limit) / GIB

    assert 20 < gib_for(1) < 30 < gib_for(4) < 40
    assert gib_for(4, limit=7) == 7
    with pytest.raises(GpnError, match=r"push needs the graph's 19\.5 GiB of edges on each worker's GPU"):
        gib_for(8)


def test_a_finished_run_opens_however_little_memory_there_is(tmp_path):
    assert fit(arrays(), tmp_path).metrics == fit(arrays(), tmp_path, memory=1e-6).metrics


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("operator", "limit"), [("push", 0.1), ("power", 0.17)])
def test_a_run_stays_within_its_memory(tmp_path, operator, limit):
    file = saved(tmp_path / "g.npz", arrays(80_000, classes=40, features=64))  # kept whole, it takes over 0.2 GiB
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}  # freed arrays then leave the process at once
    result = python(
        "-m", "tests.training.peak_memory", file, operator, limit, env=environment, cwd=Path(__file__).parents[2]
    )
    assert result.returncode == 0, result.stderr
    assert limit / 3 < float(result.stdout) < limit
