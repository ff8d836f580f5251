"""Stop signals, and what a checkpoint survives."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest
import torch

from gpn_dgl import GpnError
from gpn_dgl.cli import main
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.training import plan
from gpn_dgl.training.checkpoint import Checkpoint
from tests.support import arrays, assert_identical, during_steps, fit, saved


def send(number):
    return lambda _: signal.raise_signal(number)


def stop(run, step=9, data=None, **settings):
    with during_steps({step: send(signal.SIGUSR2)}), pytest.raises(SystemExit):
        fit(data or arrays(), run, **settings)


@pytest.mark.parametrize(
    ("number", "step"),
    [(signal.SIGTERM, 2), (signal.SIGUSR1, 5), (signal.SIGUSR2, 12), (signal.SIGTERM, 14), (signal.SIGUSR2, 35)],
    ids=["in warm-up", "after warm-up", "within an epoch", "after an epoch", "after the last"],
)
def test_a_stop_finishes_its_step_and_no_step_is_taken_twice(tmp_path, number, step):
    with during_steps({step: send(number)}) as taken:
        with pytest.raises(SystemExit) as stopped:
            fit(arrays(), tmp_path, batch_size=16)
        assert (stopped.value.code, taken[-1], signal.getsignal(number)) == (128 + number, step, signal.SIG_DFL)
        assert fit(arrays(), tmp_path, batch_size=16).metrics["timing"]["step_s"] > 0
    assert taken == list(range(1, 36))
    assert_identical(tmp_path, fit(arrays(), tmp_path / "whole", batch_size=16).path)


def test_a_programs_own_handler_is_left_alone():
    heard = []
    before = signal.signal(signal.SIGUSR1, lambda number, _: heard.append(number))
    try:
        with during_steps({7: send(signal.SIGUSR1)}):
            assert fit(arrays()).metrics["training"]["epochs"] == 10
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert heard == [signal.SIGUSR1]


def test_a_checkpoint_holds_the_whole_model_and_its_scaling_is_not_fitted_again(tmp_path, monkeypatch):
    stop(tmp_path, seed=3)
    checkpoint, content = Checkpoint.read(tmp_path / "checkpoint.safetensors"), arrays()
    train = content["train_idx"]
    assert (checkpoint.info["model"]["settings"]["seed"], checkpoint.info["progress"]["epoch"]) == (3, 4)
    np.testing.assert_allclose(checkpoint.tensors["network.class_share"], np.bincount(content["y"][train]) / 40)
    np.testing.assert_allclose(checkpoint.scaling.mean, content["x"][train].mean(0), atol=1e-6)
    monkeypatch.delattr(FeatureScaling, "fit")
    np.testing.assert_array_equal(fit(content, tmp_path, seed=3).scaling.mean, checkpoint.scaling.mean)


def test_a_run_keeps_its_threads_and_its_precision_on_other_hardware(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TRAINING_SET", 0)
    monkeypatch.setattr(plan, "has_bfloat16", lambda _: True)
    stop(tmp_path)
    monkeypatch.setattr(plan, "has_bfloat16", lambda _: False)
    threads, seen = torch.get_num_threads(), []
    torch.set_num_threads(threads + 1)
    try:
        with during_steps({12: lambda _: seen.append(torch.get_num_threads())}):
            assert fit(arrays(), tmp_path).settings.precision == "bfloat16"
        assert (seen, torch.get_num_threads()) == ([threads], threads + 1)
    finally:
        torch.set_num_threads(threads)


def test_threads_that_are_asked_for_replace_a_runs_own(tmp_path):
    stop(tmp_path, threads=1)
    assert Checkpoint.read(tmp_path / "checkpoint.safetensors").threads == [1]
    stop(tmp_path, step=12, threads=3)
    assert Checkpoint.read(tmp_path / "checkpoint.safetensors").threads == [3]


DAMAGE = {
    "truncated": lambda content: content[:-100],
    "empty": lambda content: b"",
    "a flipped bit": lambda content: content[:-100] + bytes([content[-100] ^ 1]) + content[-99:],
    "another step": lambda content: content.replace(b'step\\": 9', b'step\\": 8'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, caplog, damage):
    run = tmp_path / "run"
    stop(run)
    file = run / "checkpoint.safetensors"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with during_steps({}) as taken:
        fit(arrays(), run)
    assert taken[0] == 7
    assert "Going back to the checkpoint before" in caplog.text
    assert_identical(run, fit(arrays(), tmp_path / "whole").path)


def test_without_a_whole_checkpoint_of_its_own_a_run_is_left_as_it_is(tmp_path):
    run, other = tmp_path / "run", tmp_path / "other"
    stop(run)
    stop(other, seed=1)
    for file in run.glob("checkpoint*"):
        os.truncate(file, 1000)
    with pytest.raises(GpnError, match=r"checkpoint\.safetensors: it is truncated.*no earlier checkpoint is whole"):
        fit(arrays(), run)
    shutil.copy(other / "checkpoint.safetensors", run)
    with pytest.raises(GpnError, match="is from another run"):
        fit(arrays(), run)
    assert len((run / "log.jsonl").read_text().splitlines()) == 4


def test_damaged_ppr_rows_are_named_and_can_be_deleted(tmp_path):
    run = tmp_path / "run"
    stop(run)
    os.truncate(run / "ppr/weights.npy", 200)
    with pytest.raises(GpnError, match=r"weights\.npy is truncated.*Delete .*ppr"):
        fit(arrays(), run)
    shutil.rmtree(run / "ppr")
    assert_identical(fit(arrays(), run).path, fit(arrays(), tmp_path / "whole").path)


@pytest.mark.parametrize("subject", ["loss is", "weights are"])
def test_divergence_leaves_the_last_good_checkpoint(tmp_path, subject):
    def poison(trainer):
        state = trainer.state
        ruined = state.network.flows.centre if subject == "loss is" else state.optimiser.moments[0]["exp_avg"]
        ruined.data.fill_(np.nan)

    data, run = arrays() | {"valid_idx": []}, tmp_path / "run"
    with during_steps({9: poison}), pytest.raises(GpnError, match=f"{subject} not finite in epoch 4"):
        fit(data, run, checkpoint_every=0)
    assert Checkpoint.read(run / "checkpoint.safetensors").info["progress"]["epoch"] == 3
    assert_identical(fit(data, run).path, fit(data, tmp_path / "whole").path)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    ("step", "interval", "kept", "file"),
    [(0, 0, 0, "cache/ppr/"), (9, 0, 8, "run/checkpoint.safetensors"), (15, 1e9, 6, "run/checkpoint.safetensors")],
    ids=["push", "training", "the end"],
)
def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(
    small_disk, tmp_path, monkeypatch, capsys, step, interval, kept, file
):
    def fill(_):
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(5 << 20))

    monkeypatch.setenv("GPN_DGL_CACHE", str(small_disk / "cache"))
    data, run = saved(tmp_path / "g.npz", arrays()), small_disk / "run"
    command = f"train {data} --out {run} --epochs 10 --device cpu --quiet --checkpoint-every {interval}".split()
    if not step:
        (small_disk / "filler").write_bytes(bytes((4 << 20) - 16384))
    with during_steps({step: fill}):
        assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"cannot write {small_disk / file}" in line
    assert "No space left on device" in line
    (small_disk / "filler").unlink()
    with during_steps({}) as taken:
        assert main(command) == 0
    assert taken[0] == kept + 1
    assert_identical(run, fit(data, tmp_path / "whole").path)


def test_sparse_features_resume_exactly(tmp_path):
    x = np.random.default_rng(0).random((120, 300), np.float32)
    content = arrays() | {"x": x * (x > 0.95)}
    stop(tmp_path, data=content)
    assert_identical(fit(content, tmp_path).path, fit(content, tmp_path / "whole").path)
