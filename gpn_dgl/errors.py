"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class GpnError(ValueError):
    """Something the user can put right. The message names the cause, and the command line prints nothing else."""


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
        raise GpnError(f"cannot read {source}: it is truncated, damaged or of another format ({detail})") from error


def explain(error: BaseException) -> str | None:
    """One line about a failure that the user can put right; None for a fault of this program."""
    if isinstance(error, GpnError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    # On the CPU, torch has no exception class for this.
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return "out of memory; try a smaller batch_size, a smaller model or more workers"
    return None
