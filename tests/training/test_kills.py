"""SIGKILL costs a run time, and nothing else."""

import shutil

import numpy as np
import pytest

import gpn_dgl
from tests.support import arrays, assert_identical, assert_same_result, epochs_logged, fit, log_of
from tests.training.mortal import live

DATA, SETTINGS = arrays(300), {"batch_size": 40}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return folder / "run", live(DATA, folder / "run", folder / "cache", SETTINGS)


@pytest.mark.parametrize("seed", range(5))
def test_kills_in_sharding_push_training_and_saving_change_no_bit(undisturbed, tmp_path, seed):
    (whole, lines), rng, run = undisturbed, np.random.default_rng(seed), tmp_path / "run"
    for phase in ["sharding", "push", "training", "checkpoint" if seed % 2 else "results"]:
        live(DATA, run, tmp_path / "cache", SETTINGS, doom=(phase, rng.integers(1, 0.95 * lines[phase])))
    live(DATA, run, tmp_path / "cache", SETTINGS)
    assert_identical(run, whole)
    assert [line["epoch"] for line in log_of(gpn_dgl.load(run))] == list(range(1, 11))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_run_from_2_workers_resumes_on_1_and_on_3(undisturbed, tmp_path):
    whole, lines = undisturbed
    live(DATA, tmp_path / "run", tmp_path / "cache", SETTINGS, doom=("training", lines["training"] // 2))
    assert 2 < epochs_logged(tmp_path / "run") < 8
    for workers in (1, 3):
        run = shutil.copytree(tmp_path / "run", tmp_path / str(workers))
        live(DATA, run, tmp_path / "cache", SETTINGS, workers)
        assert_same_result(gpn_dgl.load(run), gpn_dgl.load(whole))
        assert_same_result(gpn_dgl.load(run), fit(DATA, **SETTINGS))
        assert log_of(gpn_dgl.load(run)) == [pytest.approx(line, rel=1e-3) for line in log_of(gpn_dgl.load(whole))]


def test_3_workers_resume_exactly_even_without_their_cache(tmp_path):
    """Unlike that of two, their sum depends on its order."""
    lines = live(DATA, tmp_path / "whole", tmp_path / "first", SETTINGS, 3)
    live(DATA, tmp_path / "run", tmp_path / "second", SETTINGS, 3, doom=("training", lines["training"] // 2))
    live(DATA, tmp_path / "run", tmp_path / "third", SETTINGS, 3)
    assert_identical(tmp_path / "run", tmp_path / "whole")
