"""Requests to stop: Ctrl-C, a closed terminal, a scheduler's time limit or cancellation."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpn_dgl.errors import GpnError

RESUMABLE_COMMANDS = ("train", "evaluate", "prepare")
STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_ECHO_S = 1.0  # launchers pass on a signal that their workers have already had


class Stopped(SystemExit):
    """To the other signals what `KeyboardInterrupt` is to Ctrl-C. Uncaught, it exits with the signal's code."""

    def __init__(self, number: int) -> None:
        super().__init__(exit_code(number))
        self.signal = signal.Signals(number)


def exit_code(number: int) -> int:
    return 128 + number


def exit_code_of(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return exit_code(signal.SIGINT)
    return exit_code(error.signal) if isinstance(error, Stopped) else 1


def as_exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Stopped(number)


@dataclass
class _Request:
    number: int = 0
    since: float = 0.0
    deferred: bool = False


_request = _Request()


def requested() -> int:
    """The first stop signal that has arrived, or 0."""
    return _request.number


def _receive(number: int, _: object) -> None:
    first = not _request.number
    if first:
        _request.number, _request.since = number, time.monotonic()
    again = time.monotonic() - _request.since > _ECHO_S
    if (again and number == signal.SIGINT) if _request.deferred else (first or again):
        raise as_exception(_request.number)


@contextmanager
def stoppable() -> Iterator[None]:
    """Turns stop signals into exceptions, but for those that the program ignores or handles itself."""
    unclaimed = (signal.SIG_DFL, signal.default_int_handler)
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, _receive) for number in numbers if signal.getsignal(number) in unclaimed}
    try:
        yield
    except Exception as error:
        # An interrupted import or compiler fails in its own way, and so does a worker whose peers have stopped.
        if requested() and not isinstance(error, GpnError | OSError):
            raise as_exception(requested()) from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if before:
            _request.number = 0


@contextmanager
def deferred_stop() -> Iterator[None]:
    """Holds a stop back until the block ends, which should watch `requested`. A second Ctrl-C does not wait."""
    with stoppable():
        before, _request.deferred = _request.deferred, True
        try:
            yield
        finally:
            _request.deferred = before
        if requested():
            raise as_exception(requested())
