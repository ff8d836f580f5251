import os
from pathlib import Path

import pytest
import torch

from gpn_dgl.kernels import backend


@pytest.fixture(scope="session")
def real_data():
    if "GPN_DGL_TEST_DATA" not in os.environ:
        pytest.skip("GPN_DGL_TEST_DATA is not set")
    return Path(os.environ["GPN_DGL_TEST_DATA"])


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPN_DGL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("gpn_dgl.data.download.usual_cache", lambda: tmp_path / "home")
    return tmp_path / "cache"


@pytest.fixture
def triton_device(monkeypatch):
    """A GPU if there is one; else the CPU, with the Triton kernels running in the interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda")
    monkeypatch.setattr(backend, "uses_triton", lambda device: True)
    return torch.device("cpu")


@pytest.fixture(params=["numba", "triton"])
def device(request):
    """Runs a test through each family of kernels, on two threads even where each test process has one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield torch.device("cpu") if request.param == "numba" else request.getfixturevalue("triton_device")
    torch.set_num_threads(threads)
