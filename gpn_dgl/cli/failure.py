"""Turns a failure into one message and an exit code, however many workers it brings down."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from gpn_dgl.cli.flags import UsageError
from gpn_dgl.errors import explain
from gpn_dgl.parallel.ranks import launched_rank
from gpn_dgl.signals import Stopped, deferred_stop, exit_code_of


def report_failure(error: BaseException, how_to_resume: str) -> int:
    code = 2 if isinstance(error, UsageError) else exit_code_of(error)

    def report() -> None:
        if isinstance(error, KeyboardInterrupt):
            message = f"interrupted{how_to_resume}"
        elif isinstance(error, Stopped):
            message = f"stopped by {error.signal.name}{how_to_resume}"
        elif cause := explain(error):
            message = f"error: {cause}"
        else:
            traceback.print_exception(error)
            message = f"error: {type(error).__name__}, a fault of this program; the traceback is above"
        with suppress(OSError):  # the terminal may be what has gone
            print(f"gpn-dgl: {message}", file=sys.stderr, flush=True)

    if rank := launched_rank():
        with deferred_stop():  # the launcher now stops every worker, which must not change the exit code
            from gpn_dgl.parallel.rendezvous import report_once

            leave_at_once(report_once(rank, code, report))
    report()
    return code


def leave_at_once(code: int) -> NoReturn:
    """An orderly exit flushes a closed pipe, and in a worker can wait for the others or abort in a thread of gloo."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
