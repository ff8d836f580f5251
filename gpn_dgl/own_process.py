"""For processes that run nothing but gpn-dgl."""

import atexit
import gc
import sys


def spare_full_collections() -> None:
    """Importing torch sets off collections of all its objects, and so does the exit: a fifth of a short command.

    Young objects are collected as often as ever.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would print every object that is left as a leak
        gc.freeze()
