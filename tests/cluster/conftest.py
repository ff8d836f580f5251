import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from gpn_dgl.cli import main
from tests.support import DISTRIBUTED, arrays, saved


@pytest.fixture(scope="package")
def running_slurm():
    if not all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "slurmd", "munged")
    ):
        assert os.environ.get("GPN_DGL_TEST_SLURM") != "required", "Slurm is not installed"
        pytest.skip("Slurm is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        subprocess.run([DISTRIBUTED / "local-slurm.sh", "start", folder], check=True)
        try:
            for assignment in Path(folder, "env").read_text().split()[1:]:
                patch.setenv(*assignment.split("="))
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            yield
        finally:
            subprocess.run([DISTRIBUTED / "local-slurm.sh", "stop", folder], check=True)


@pytest.fixture
def slurm(running_slurm):
    yield
    subprocess.run(["scancel", "--me"], check=True)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("g.npz", arrays())


@pytest.fixture
def submit(capsys):
    """Runs `gpn-dgl submit`, checks its exit code, and returns what it printed. Only `words` is split."""

    def run(words, *arguments, code=0):
        capsys.readouterr()
        actual = main(["submit", *words.split(), *map(str, arguments)])
        printed = "".join(capsys.readouterr())
        assert actual == code, printed + "".join(log.read_text() for log in Path().rglob("*.log"))
        return printed

    return run
