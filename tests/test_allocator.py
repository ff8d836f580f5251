import platform

import pytest

from tests.support import python

PROGRAM = """
import numpy as np, psutil
from gpn_dgl.allocator import freed_memory_kept

before = psutil.Process().memory_info().rss
with freed_memory_kept():
    blocks = [np.ones(4 << 20, np.uint8) for _ in range(60)]
    del blocks
    print((psutil.Process().memory_info().rss - before) >> 20)
print((psutil.Process().memory_info().rss - before) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets glibc's options")
def test_freed_memory_is_kept_while_training_and_returned_afterwards():
    during, afterwards = map(int, python("-c", PROGRAM).stdout.split())
    assert during > 200
    assert afterwards < 100
