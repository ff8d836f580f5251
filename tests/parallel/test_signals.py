"""Real signals to the real command, with two workers."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from gpn_dgl import GpnError
from gpn_dgl.training.checkpoint import Checkpoint
from tests.support import arrays, epochs_logged, fit, graph_of, saved, until

ENDLESS = {"epochs": 10**6, "patience": 10**6}


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("number", "target", "code", "message"),
    [
        (signal.SIGINT, "group", 130, "gpn-dgl: interrupted; the same command resumes\n"),
        (signal.SIGTERM, "worker", 143, "gpn-dgl: stopped by SIGTERM; the same command resumes\n"),
        (
            signal.SIGKILL,
            "worker",
            1,
            "gpn-dgl: error: worker 1 was killed by SIGKILL; it may have run out of memory\n",
        ),
        (signal.SIGKILL, "group", -signal.SIGKILL, ""),
    ],
    ids=["Ctrl-C", "one worker is asked to stop", "one worker is killed", "the launcher is killed"],
)
def test_all_workers_end_with_one_message_and_the_run_is_free(tmp_path, number, target, code, message):
    data, run = saved(tmp_path / "g.npz", arrays()), tmp_path / "run"
    flags = "--workers 2 --device cpu --quiet --epochs 1000000 --patience 1000000 --checkpoint-every 1000"
    command = subprocess.Popen(
        [sys.executable, "-m", "gpn_dgl", "train", data, "--out", run, *flags.split()],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )
    try:
        until(lambda: epochs_logged(run) > 3)
        workers = sorted(psutil.Process(command.pid).children(), key=psutil.Process.cmdline)
        with pytest.raises(GpnError, match="another job"):
            fit(data, run, **ENDLESS)
        os.killpg(command.pid, number) if target == "group" else workers[1].send_signal(number)
        assert (command.communicate(timeout=60)[1], command.returncode) == (message, code)
    finally:
        command.kill()
    assert len(workers) == 2
    until(lambda: all(map(has_ended, workers)))
    saved_epoch = Checkpoint.read(run / "checkpoint.safetensors").info["progress"]["epoch"]
    assert saved_epoch == (1 if number == signal.SIGKILL else epochs_logged(run))
    with pytest.raises(GpnError, match=r"other data \(120 nodes, not 60"):
        fit(graph_of(arrays(60)), run, **ENDLESS)
