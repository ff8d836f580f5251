"""The values that a setting or a flag may take."""

import math
import numbers
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field
from typing import Any

from gpn_dgl.errors import GpnError, suggestion


@dataclass(frozen=True)
class Rule:
    """`parse` turns a value, or the text that a user typed for it, into the setting's type."""

    expected: str
    parse: Callable[[Any], Any]
    allows: Callable[[Any], bool]
    metavar: str

    def apply(self, given: Any) -> Any:
        with suppress(TypeError, OverflowError):
            if self.allows(value := self.parse(given)):
                return value
        raise ValueError(given)

    def checked(self, name: str, given: Any) -> Any:
        try:
            return self.apply(given)
        except ValueError:
            raise GpnError(f"{name} must be {self.expected}, not {given!r}") from None


def checked_by(options: Mapping[str, Field[Any]], choices: Mapping[Any, Any]) -> dict[str, Any]:
    """`choices` under their proper names and types. An unknown name or a value out of range is refused."""
    result = {}
    for spelling, given in choices.items():
        name = re.sub(r"[-\s]", "_", str(spelling).strip().lower())
        if name not in options:
            raise GpnError(f"unknown setting {spelling!r}{suggestion(name, options)}")
        if name in result:
            raise GpnError(f"the setting {name!r} is given twice")
        result[name] = options[name].metadata["rule"].checked(name, given)
    return result


def _real(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError
    return float(value)


def _whole(value: Any) -> int:
    if not _real(value).is_integer():
        raise ValueError
    return int(float(value))


def _widths(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = [] if value.strip().lower() == "none" else re.split(r"[,\s]+", value.strip())
    return tuple(map(_whole, [value] if isinstance(value, numbers.Real) else value))


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, [value] if isinstance(value, str | numbers.Real) else value))


def _name(value: Any) -> str:
    return str(value).strip().lower().replace("_", "-")


def between(low: int, high: int = 2**32 - 1) -> Rule:
    return Rule(f"a whole number from {low} to {high:,}", _whole, lambda value: low <= value <= high, "N")


def number(expected: str, allows: Callable[[float], bool]) -> Rule:
    return Rule(f"a number {expected}", _real, allows, "X")


def one_of(*names: str) -> Rule:
    return Rule(
        f"one of {', '.join(names)}",
        _name,
        names.__contains__,
        "|".join(names),
    )


def typed_items(text: str) -> list[str]:
    """The items of a list as a user types it."""
    return re.split(r"[,;\s]+", text.strip(",; "))


def some_of(*names: str) -> Rule:
    """They come back in the order of `names`."""

    def parse(value: Any) -> tuple[str, ...]:
        given = set(map(_name, typed_items(value) if isinstance(value, str) else value))
        return names if given == {"all"} else tuple(sorted(given, key=names.index))

    return Rule(f"all, or some of {', '.join(names)}", parse, bool, "LIST")


def option(default: Any, rule: Rule, group: str, text: str) -> Any:
    """A dataclass field that can be a flag, under the heading `group`, or a line of a YAML file."""
    return field(default=default, metadata={"rule": rule, "group": group, "help": text})


ABOVE_ZERO = number("above 0", lambda value: value > 0)
NOT_NEGATIVE = number("of at least 0", lambda value: value >= 0)
SHARE = number("from 0 to below 1", lambda value: 0 <= value < 1)
TEXT = Rule("text", str, lambda _: True, "NAME")
TEXTS = Rule("a name, or a list of them", _texts, lambda _: True, "NAMES")
WIDTHS = Rule("a list of positive widths, such as 256,256", _widths, lambda widths: min(widths, default=1) > 0, "N,N")
