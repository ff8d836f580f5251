"""numba's compiler, with a cache wherever the package is installed."""

from pathlib import Path
from typing import Any

import numba

from gpn_dgl.cache import cache_folder, is_writable


def compiled(**options: Any) -> Any:
    """`njit`. numba keeps machine code beside the source, and refuses a function whose code it can keep nowhere."""
    if not numba.config.CACHE_DIR and not is_writable(Path(__file__).with_name("__pycache__")):
        numba.config.CACHE_DIR = str(cache_folder("numba", shared=False))
    return numba.njit(cache=True, **options)
