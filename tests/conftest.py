import os
from dataclasses import replace
from functools import cache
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


def hasten_interpreter(monkeypatch):
    """It spends half its time on patching the language anew for every call, and on overflow checks that it ignores."""
    from triton.runtime import interpreter

    once_a_launch, run = cache(interpreter._patch_lang), interpreter.InterpretedFunction.run

    def launch(*arguments, **options):
        once_a_launch.cache_clear()
        return run(*arguments, **options)

    builder = interpreter.interpreter_builder
    monkeypatch.setattr(interpreter, "_patch_lang", once_a_launch)
    monkeypatch.setattr(interpreter.InterpretedFunction, "run", launch)
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))


@pytest.fixture
def triton_device(monkeypatch):
    """A GPU if there is one; else the CPU, with the Triton kernels running in the interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda")
    monkeypatch.setattr(backend, "uses_triton", lambda device: True)
    hasten_interpreter(monkeypatch)
    return torch.device("cpu")


@pytest.fixture(params=["numba", "triton"])
def device(request):
    """Runs a test through each family of kernels, on two threads even where each test process has one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield torch.device("cpu") if request.param == "numba" else request.getfixturevalue("triton_device")
    torch.set_num_threads(threads)
