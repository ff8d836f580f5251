"""Starts workers on this host and watches them.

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

import torch

from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import Group, Result

_POLL_S = 0.02


def launch(
    job: Callable[[Group], Result], workers: int, device_type: str, threads: int = 0, quiet: bool = False
) -> Result:
    """The leader's result. If a worker fails, all are stopped and the first failure is raised here.

    Without a number of `threads` for each, the workers divide this process's.
    """
    log_level = logging.ERROR if quiet else logging.getLogger("gpn_dgl").getEffectiveLevel()
    environment = {
        **os.environ,
        "WORLD_SIZE": str(workers),
        "LOCAL_WORLD_SIZE": str(workers),
        **thread_variables(threads or max(1, torch.get_num_threads() // workers)),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",  # listen to this host only
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpn-dgl-")))
        (folder / "job").write_bytes(pickle.dumps((job, device_type, log_level)))
        processes = []
        for rank in range(workers):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gpn_dgl.parallel.worker", folder],
                env={**environment, "RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdin=subprocess.PIPE,  # a worker ends when this closes
                start_new_session=True,  # Ctrl-C reaches this process only
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)

        while True:
            codes = [process.poll() for process in processes]
            if any(codes):
                raise _first_failure(folder, [process.poll() for process in processes])
            if None not in codes:
                return pickle.loads((folder / "result").read_bytes())
            time.sleep(_POLL_S)


def thread_variables(threads: int) -> dict[str, str]:
    """The environment that gives a new process this many threads."""
    return dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))


def _first_failure(folder: Path, codes: list[int | None]) -> BaseException:
    """Once one worker is gone the others fail too, so only the earliest cause is of interest."""
    for rank, code in enumerate(codes):
        if code is not None and code < 0:
            hint = "; it may have run out of memory" if code == -signal.SIGKILL else ""
            return GpnError(f"worker {rank} was killed by {signal.Signals(-code).name}{hint}")
    with suppress(FileNotFoundError):
        return pickle.loads((folder / "error").read_bytes())
    return GpnError(f"a worker could not start; the exit codes are {codes}")
