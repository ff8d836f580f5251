"""The environment of the tests and of the docstrings' examples."""

import os

import pyarrow
import pytest
import torch

from gpn_dgl.own_process import spare_full_collections

spare_full_collections()
pyarrow.set_cpu_count(2)  # graphs are read on threads, whatever OMP_NUM_THREADS says
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["GPN_DGL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
