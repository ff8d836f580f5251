"""Users' text in messages: short, and without the control characters that a terminal would obey."""

from collections.abc import Iterable

_LONGEST = 60


def shortened(text: str, longest: int = _LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def printable(value: object) -> str:
    r"""
    >>> print(printable("Zoë"), printable("red\x1b[31m"))
    Zoë 'red\x1b[31m'
    """
    text = shortened(str(value))
    return text if text.isprintable() else repr(text)


def listed(values: Iterable[object], most: int = 10) -> str:
    """
    >>> listed(["007", 7, "x"], most=2)
    "'007', 7 and 1 more"
    """
    values = list(values)
    shown = ", ".join(repr(shortened(value) if isinstance(value, str) else value) for value in values[:most])
    return shown + f" and {len(values) - most:,} more" * (len(values) > most)


def aligned(rows: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * text_columns + ">" * len(widths)
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)) for row in rows]
