"""Starts workers and watches them.

They are fresh interpreters that run `gpn_dgl.parallel.worker`, so a caller needs no `__main__` guard and can be a
notebook. Jobs and results are pickled, but only through a private folder of this process.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch

from gpn_dgl.cache import cache_folder
from gpn_dgl.errors import GpnError, writing
from gpn_dgl.parallel.group import Group, Result
from gpn_dgl.parallel.rendezvous import LOOPBACK
from gpn_dgl.signals import STOP_SIGNALS, as_exception, deferred_stop, exit_code, requested

_POLL_S = 0.02
_WORKER = [sys.executable, "-P", "-m", "gpn_dgl.parallel.worker"]


def launch(
    job: Callable[[Group], Result],
    workers: int,
    device_type: str,
    threads: int = 0,
    quiet: bool = False,
    by_srun: bool = False,
) -> Result:
    """The leader's result. If a worker fails, all are stopped and the first failure is raised here.

    Without a number of `threads` for each, the workers divide this process's. They run on this host, or `by_srun` on
    the nodes of this Slurm job.
    """
    log_level = logging.ERROR if quiet else logging.getLogger("gpn_dgl").getEffectiveLevel()
    threads = threads or max(1, torch.get_num_threads() // workers)
    environment = {
        **os.environ,
        **thread_variables(threads),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        **({} if by_srun else {"GLOO_SOCKET_IFNAME": LOOPBACK}),  # listen to this host only
    }
    with ExitStack() as stack:
        shared = cache_folder("rendezvous") if by_srun else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpn-dgl-", dir=shared)))
        with writing(folder):
            (folder / "job").write_bytes(pickle.dumps((job, device_type, log_level)))
        if by_srun:
            srun = ["srun", "--quiet", "--kill-on-bad-exit", f"--ntasks={workers}", f"--cpus-per-task={threads}"]
            commands = [[*srun, *_WORKER, str(folder)]]
        else:
            commands = [[*_WORKER, str(folder), str(rank), str(workers)] for rank in range(workers)]
        processes = []
        for command in commands:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,  # a worker ends when this closes
                start_new_session=True,  # Ctrl-C reaches this process only
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        with deferred_stop():
            return _outcome(folder, processes)


def thread_variables(threads: int) -> dict[str, str]:
    """The environment that gives a new process this many threads."""
    return dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))


def _outcome(folder: Path, processes: list[subprocess.Popen[bytes]]) -> Any:
    """Passes a stop on, so that the workers can save their work first."""
    passed_on = False
    while True:
        codes = [process.poll() for process in processes]
        if any(codes):
            raise _first_failure(folder, [process.poll() for process in processes])
        if None not in codes:
            return pickle.loads((folder / "result").read_bytes())
        if requested() and not passed_on:
            passed_on = True
            for process in processes:
                process.terminate()  # Ctrl-C would print a traceback in a worker that is still starting
        time.sleep(_POLL_S)


def _first_failure(folder: Path, codes: list[int | None]) -> BaseException:
    """Once one worker is gone the others fail too, so only the earliest cause is of interest."""
    for rank, code in enumerate(codes):
        if code is not None and code < 0:
            hint = "; it may have run out of memory" if code == -signal.SIGKILL else ""
            killed = GpnError(f"worker {rank} was killed by {signal.Signals(-code).name}{hint}")
            return as_exception(requested()) if requested() else killed
    with suppress(FileNotFoundError):
        return pickle.loads((folder / "error").read_bytes())
    for number in STOP_SIGNALS:
        if exit_code(number) in codes:
            return as_exception(requested() or number)
    return GpnError(f"a worker could not start; the exit codes are {codes}")
