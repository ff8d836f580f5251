"""What the commands' flags are built from."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field
from typing import Any, NoReturn

from gpn_dgl.data.tables.source import FOR_TRAINING_ALONE, Tables
from gpn_dgl.data.tables.source import OPTIONS as TABLE_OPTIONS
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.study import OPTIONS as STUDY_OPTIONS
from gpn_dgl.rules import Rule, checked_by, typed_items
from gpn_dgl.settings import FIELDS, as_typed, checked


class UsageError(GpnError):
    """A mistake in the flags themselves."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nSee `{self.prog} --help`.")


def add_options(parser: argparse.ArgumentParser, options: Mapping[str, Field[Any]], group: Any = None) -> None:
    """One that is not typed stays out of the result, so that a preset or a file can fill it."""
    titles = dict.fromkeys(option.metadata["group"] for option in options.values())
    groups = {title: group or parser.add_argument_group(title) for title in titles}
    for name, option in options.items():
        about, is_unset = option.metadata, option.default in ("", ())
        groups[about["group"]].add_argument(
            f"--{name.replace('_', '-')}",
            action="append" if option.default == () else "store",
            default=argparse.SUPPRESS,
            metavar=about["rule"].metavar,
            help=about["help"] if is_unset else f"{about['help']} (default: {as_typed(option.default)})",
        )


def add_settings(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    add_options(parser, {name: FIELDS[name] for name in names})


def add_tables(parser: argparse.ArgumentParser, for_training: bool = True) -> None:
    group = parser.add_argument_group(
        "tables", "For DATA that is a folder with nodes and edges, or the file of the nodes."
    )
    for name, about in (("edges", "the table of edges"), ("features", "an .npy array with a row for each node")):
        group.add_argument(f"--{name}", metavar="FILE", default=argparse.SUPPRESS, help=about)
    names = [name for name in TABLE_OPTIONS if for_training or name not in FOR_TRAINING_ALONE]
    add_options(parser, {name: TABLE_OPTIONS[name] for name in names}, group)


def chosen_data(options: argparse.Namespace) -> str | Tables:
    chosen = {name: value for name, value in vars(options).items() if name in ("edges", "features", *TABLE_OPTIONS)}
    if chosen and options.data is None:
        raise UsageError(f"--{next(iter(chosen)).replace('_', '-')} is about DATA, which is not given")
    return Tables(options.data, **chosen) if chosen else options.data


def chosen_settings(options: argparse.Namespace) -> dict[str, Any]:
    return checked({name: value for name, value in vars(options).items() if name in FIELDS})


def chosen_study(options: argparse.Namespace) -> dict[str, Any]:
    return checked_by(STUDY_OPTIONS, {name: value for name, value in vars(options).items() if name in STUDY_OPTIONS})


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
        return list(dict.fromkeys(map(obeying(rule), typed_items(text))))

    return values
