import os
from pathlib import Path

import pytest

from tests.support import python


def test_the_triton_kernels_compile_for_an_h100(tmp_path):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = python("-m", "tests.kernels.compile_for_h100", env=environment, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.split()) == {"forward_kernel", "backward_kernel", "relu_dropout_kernel", "push_kernel"}


def test_the_first_kernel_call_leaves_torchs_thread_count_alone():
    code = (
        "import gpn_dgl, numba, torch; torch.set_num_threads(1); gpn_dgl.GPN(2, [1, 1])(torch.ones(1, 2));"
        "print(torch.get_num_threads(), numba.get_num_threads())"
    )
    assert python("-c", code).stdout.split() == ["1", "1"]
