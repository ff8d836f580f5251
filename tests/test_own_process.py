import pytest

from tests.support import python


def test_a_process_that_used_triton_ends_in_silence():
    pytest.importorskip("triton")
    ended = python("-c", "import gpn_dgl.own_process as own; own.spare_full_collections(); import triton.language")
    assert (ended.returncode, ended.stderr) == (0, "")
