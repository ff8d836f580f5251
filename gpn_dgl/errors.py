"""The one exception that users are meant to see."""

import difflib
import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOST_PEER = re.compile("Connection (closed|reset) by|Broken pipe|remote process exited")


class GpnError(ValueError):
    """Something the user can put right. The message names the cause, and the command line prints nothing else."""


class DamagedFile(GpnError):
    """It was read, but is not what was written."""


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A hint to append to a message about an unknown `word`, if one is close.

    >>> suggestion("epoch", ["seed", "epochs"])
    "; did you mean 'epochs'?"
    """
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{prefix}{close[0]}'?" if close else ""


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Blames `source` for a failure to parse it. Parsers raise all kinds of exceptions on a broken file."""
    try:
        yield
    except (GpnError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise GpnError(f"{source} is missing") from error
    except (PermissionError, IsADirectoryError) as error:
        raise GpnError(f"cannot read {source}: {error.strerror}") from error
    except Exception as error:
        detail = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise DamagedFile(f"cannot read {source}: it is truncated, damaged or of another format ({detail})") from error


@contextmanager
def advising(remedy: str) -> Iterator[None]:
    """Adds what to do about a damaged file."""
    try:
        yield
    except DamagedFile as error:
        raise GpnError(f"{error}. {remedy}") from error


@contextmanager
def writing(target: object) -> Iterator[None]:
    """Names `target` if there is no room for it, which the system reports without a file or with a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and not isinstance(error.__cause__, OSError):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise


def explain(error: BaseException) -> str | None:
    """One line about a failure that the user can put right; None for a fault of this program."""
    if isinstance(error, GpnError):
        return str(error)
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return f"cannot write {error.filename or 'a file'}: {error.strerror}; make room, then run the command again"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    # On the CPU, torch has no exception class for this.
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return "out of memory; try a smaller batch_size, a smaller model or more workers"
    if isinstance(error, RuntimeError) and _LOST_PEER.search(str(error)):
        return "lost contact with another worker: it was killed, perhaps for lack of memory, or its host went down"
    return None
