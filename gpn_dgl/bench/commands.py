"""Times whole commands, as a user's shell would."""

import os
import subprocess
import sys
import tempfile
import time

import yaml

from gpn_dgl.bench.measure import OURS, Measurement, repeated, resident_gib
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.cache import cache_folder
from gpn_dgl.errors import GpnError
from gpn_dgl.files import remove
from gpn_dgl.parallel.launch import thread_variables
from gpn_dgl.settings import Settings

_IMPORTS = (
    "import gpn_dgl.own_process as own; own.spare_full_collections(); "
    "import gpn_dgl.api.commands, gpn_dgl.training.metrics, os; os._exit(0)"
)


class _Command:
    def __init__(self, threads: int, *arguments: object) -> None:
        self._arguments = [sys.executable, *map(str, arguments)]
        self._environment = {**os.environ, **thread_variables(threads)}
        self.peak_gib: dict[str, float] = {}

    def __call__(self) -> float:
        start = time.perf_counter()
        with (
            tempfile.TemporaryFile("w+") as output,
            subprocess.Popen(self._arguments, env=self._environment, stdout=output, stderr=output) as process,
        ):
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.kill()
                raise
            if status:
                output.seek(0)
                raise GpnError(f"a timed command failed: {(output.read().strip() or 'it was killed').splitlines()[-1]}")
        self.peak_gib = {"host": resident_gib(usage)}
        return time.perf_counter() - start


def whole_commands(space: Workspace, data: str, settings: Settings) -> list[Measurement]:
    """`train` with an empty cache and with a filled one, its imports alone, and `--help`."""
    config, threads = space.folder / "config.yaml", space.request.threads
    config.write_text(yaml.safe_dump(settings.to_dict()), encoding="utf-8")
    options = "--out", space.folder / "run", "--config", config, "--overwrite"
    train = _Command(threads, "-m", "gpn_dgl", "train", *options, "--", data)
    remove(cache_folder("ppr"))
    measurements = [Measurement("command, empty cache", OURS, [train()], settings.precision, train.peak_gib)]
    for stage, command, precision in [
        ("command", train, settings.precision),
        ("imports", _Command(threads, "-c", _IMPORTS), None),
        ("--help", _Command(threads, "-m", "gpn_dgl", "--help"), None),
    ]:
        seconds = repeated(command, space.request.runs)
        measurements.append(Measurement(stage, OURS, seconds, precision, command.peak_gib if command is train else {}))
    return measurements
