"""Trains on workers that a real SIGKILL ends at a chosen line of the package's code."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

import gpn_dgl
from gpn_dgl import drafts
from gpn_dgl.parallel import operators, sharding
from gpn_dgl.parallel.joining import joined_group
from gpn_dgl.parallel.ranks import Rank
from gpn_dgl.parallel.rendezvous import LOOPBACK, Rendezvous
from gpn_dgl.training import jobs, share
from gpn_dgl.training.checkpoint import Checkpoint
from tests.support import fit

PHASES = {
    "sharding": (sharding, "_written"),
    "push": (share, "build_operator"),
    "training": (jobs, "train"),
    "checkpoint": (Checkpoint, "write"),
    "results": (jobs.TrainJob, "_finish"),
}

# Forks of one process that has done the imports start in a tenth of the time.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [__name__, "gpn_dgl.api.commands", "gpn_dgl.training.metrics", "torch._dynamo", "dgl"]
)


def live(data, run, cache, settings, workers=2, doom=None):
    """`doom` is a phase, and the leader's line in its first call. Without it, returns the lines of each phase."""
    lines, sender = _PROCESSES.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "rendezvous", data, run, cache, settings, doom, sender
        team = [_PROCESSES.Process(target=_work, args=(Rank(rank, workers, rank), *job)) for rank in range(workers)]
        for process in team:
            process.start()
        team[0].join()
        for process in team:
            process.kill()
            process.join()
    assert team[0].exitcode == (-signal.SIGKILL if doom else 0)
    return None if doom else lines.recv()


def _work(rank, rendezvous, data, run, cache, settings, doom, sender):
    os.environ |= {"GPN_DGL_CACHE": str(cache), "GLOO_SOCKET_IFNAME": LOOPBACK}
    torch.set_num_threads(1)
    drafts._RECORD_EVERY_S, sharding._BLOCK_VALUES, operators._BLOCK_ENTRIES = 0, 500, 2000
    lines, active, called = Counter(), set(), set()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(gpn_dgl.__path__[0]):
            return None
        lines.update(active if event == "line" else ())
        if doom and lines[doom[0]] == doom[1]:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    def counted(phase, function):
        def call(*arguments):
            if phase in called:
                return function(*arguments)
            called.add(phase)
            active.add(phase)
            sys.settrace(trace)
            result = function(*arguments)
            active.remove(phase)
            sys.settrace(trace if active else None)
            return result

        return call

    if rank.number == 0:
        for phase, (owner, name) in PHASES.items():
            setattr(owner, name, counted(phase, getattr(owner, name)))
    else:
        os.close(2)  # it has nothing to say but that the leader is gone
    with joined_group(rank, "cpu", Rendezvous.at_file(rank, rendezvous)):
        fit(data, run, checkpoint_every=0, **settings)
    if rank.number == 0:
        sender.send(lines)
    os._exit(0)
