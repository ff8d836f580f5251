"""What the commands' flags are built from."""

import argparse
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gpn_dgl.rules import Rule
from gpn_dgl.settings import FIELDS


def add_settings(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    """A setting that is not typed stays out of the result, so that a preset or a config file can fill it."""
    groups = {
        title: parser.add_argument_group(title) for title in dict.fromkeys(FIELDS[n].metadata["group"] for n in names)
    }
    for name in names:
        default, about = FIELDS[name].default, FIELDS[name].metadata
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        groups[about["group"]].add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            metavar=about["rule"].metavar,
            help=f"{about['help']} (default: {shown})",
        )


def add_command(commands: Any, name: str, usage: str, summary: str, details: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, usage=f"%(prog)s {usage} [options]", help=summary, description=details, allow_abbrev=False
    )
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")
    parser.set_defaults(parser=parser)
    return parser


def obeying(rule: Rule) -> Callable[[str], Any]:
    def value(text: str) -> Any:
        with suppress(ValueError):
            return rule.apply(text)
        raise argparse.ArgumentTypeError(f"must be {rule.expected}, not {text!r}")

    return value


def list_of(rule: Rule) -> Callable[[str], list[Any]]:
    def values(text: str) -> list[Any]:
        return list(dict.fromkeys(map(obeying(rule), re.split(r"[,;\s]+", text.strip(",; ")))))

    return values
