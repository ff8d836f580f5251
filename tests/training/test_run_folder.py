import shutil
from functools import partial

import pytest

import gpn_dgl
from gpn_dgl import GpnError
from gpn_dgl.training.checkpoint import Checkpoint
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.trainer import Trainer
from tests.support import arrays, assert_same_result, fit, graph_of


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """Trains into a folder until Ctrl-C in epoch 7. The last checkpoint is from epoch 4."""

    def train(**settings):
        advance = Trainer.advance

        def interruptible(trainer):
            if trainer.state.progress.epoch == 6:
                raise KeyboardInterrupt
            return advance(trainer)

        def until_epoch_4(run, model, state, *others):
            if state.progress.step <= 5 + 4 * (3 if settings.get("batch_size") else 1):
                write(run, model, state, *others)

        write = Checkpoint.write
        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "advance", interruptible)
            patch.setattr(Checkpoint, "write", until_epoch_4)
            with pytest.raises(KeyboardInterrupt):
                fit(arrays(), tmp_path / "run", checkpoint_every=0, **settings)
        return tmp_path / "run"

    return train


@pytest.mark.parametrize("batch_size", [0, 16])
def test_a_resumed_run_is_bit_identical(interrupted, caplog, batch_size):
    run = interrupted(batch_size=batch_size)
    with pytest.raises(GpnError, match="unfinished"):
        gpn_dgl.load(run)
    with caplog.at_level("INFO", "gpn_dgl"):
        resumed, whole = fit(arrays(), run, batch_size=batch_size), fit(arrays(), batch_size=batch_size)
    assert "Resuming after epoch 4" in caplog.text
    assert resumed.predict().equals(whole.predict())
    assert (run / "log.jsonl").read_text() == (whole.path / "log.jsonl").read_text()


def test_a_run_resumes_with_its_own_sizes_when_memory_is_no_longer_short(interrupted):
    short = {"memory": 4e-4}
    assert fit(arrays(), interrupted(**short)).predict().equals(fit(arrays(), **short).predict())
    assert not fit(arrays()).predict().equals(fit(arrays(), **short).predict())


def test_a_run_resumes_on_other_workers(interrupted):
    assert_same_result(fit(arrays(), interrupted(), workers=2), fit(arrays()))


def test_other_data_or_settings_are_refused_and_nothing_is_lost(interrupted):
    run = interrupted()
    for _ in ("unfinished", "finished"):
        before = contents(run)
        with pytest.raises(GpnError, match="holds a run with seed 0, not 3"):
            fit(arrays(), run, seed=3)
        with pytest.raises(GpnError, match="holds a run with other data"):
            fit(arrays(seed=1), run)
        with pytest.raises(GpnError, match="training set is empty"):
            fit(arrays() | {"train_idx": []}, run, overwrite=True)
        assert contents(run) == before
        fit(arrays(), run)


def test_a_finished_run_is_replaced_only_when_asked(tmp_path):
    fit(arrays(), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    fit(arrays(), tmp_path)
    assert contents(tmp_path) == before
    assert fit(arrays(), tmp_path, operator="power", overwrite=True).settings.operator == "power"
    assert not (tmp_path / "ppr").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_never_used(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(GpnError, match="neither empty nor a run"):
        fit(arrays(), tmp_path, overwrite=True)
    with pytest.raises(GpnError, match="already exists"):
        fit(arrays()).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_two_jobs_cannot_share_a_run(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(GpnError, match="another job"):
        fit(arrays(), tmp_path)


def test_a_runs_config_repeats_the_run():
    model = fit(arrays(), hidden="5,6", epsilon=1e-5, seed=4)
    assert gpn_dgl.fit(graph_of(arrays()), config=model.path / "config.yaml").predict().equals(model.predict())
    with pytest.raises(GpnError, match="is for the preset auto, not paper"):
        fit(arrays(), config=model.path / "config.yaml", preset="paper")


def test_a_moved_run_predicts_with_its_own_ppr_rows(tmp_path, empty_cache):
    fit(arrays(), tmp_path / "run")
    shutil.rmtree(empty_cache)
    model = gpn_dgl.load((tmp_path / "run").rename(tmp_path / "moved"))
    assert model.predict(graph_of(arrays()), device="cpu").equals(model.predict())
    assert not (empty_cache / "ppr").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "predictions.parquet", "metrics.json", "run.json"])
def test_a_truncated_file_of_a_run_is_named(tmp_path, name):
    fit(arrays(), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(GpnError, match=f"{name}: it is truncated"):
        gpn_dgl.load(tmp_path).predict()


def test_a_model_object_never_answers_for_the_run_that_replaced_it(tmp_path):
    first = fit(arrays(), tmp_path / "run")
    before = first.predict()
    fit(arrays(), tmp_path / "run", seed=1, overwrite=True)
    assert first.predict(graph_of(arrays()), device="cpu").equals(before)
    with_data = partial(first.explain, 5, graph_of(arrays())), partial(first.review_queue, 5, graph_of(arrays()))
    for call in (first.predict, partial(first.save, tmp_path / "copy"), *with_data):
        with pytest.raises(GpnError, match="now holds another run"):
            call()
