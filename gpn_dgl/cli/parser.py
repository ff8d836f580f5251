"""Flags and help. Nothing here imports torch."""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from gpn_dgl import __version__
from gpn_dgl.cli.bench_flags import GENERATED, add_benchmarks
from gpn_dgl.cli.flags import add_command, add_settings
from gpn_dgl.errors import suggestion
from gpn_dgl.settings import FIELDS, PLACEMENT

_DATA = (
    "demo, cora-ml, citeseer, pubmed, amazon-photos, amazon-computers, coauthor-cs, coauthor-physics, ogbn-arxiv or "
    "another ogbn-* name; an .npz file; an OGB folder; a dgl.save_graphs file; or a folder that prepare wrote"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpn-dgl: error: {message}\nSee `{self.prog} --help`.\n")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="gpn-dgl",
        description="Classifies the nodes of a graph, and says how far each answer can be trusted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"gpn-dgl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    command = partial(add_command, commands)
    train = command(
        "train",
        "DATA --out RUN",
        "train a model and score every node",
        "Trains a model and scores every node. Flags override --config, which overrides the preset, which overrides "
        "the defaults below. The same command again resumes an unfinished run.",
    )
    train.add_argument("data", metavar="DATA", help=_DATA)
    train.add_argument(
        "--out", metavar="RUN", type=Path, required=True, help="the folder for the model and its results"
    )
    train.add_argument("--config", metavar="FILE", type=Path, help="YAML settings, such as a run's config.yaml")
    train.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    add_settings(train, list(FIELDS))

    predict = command(
        "predict",
        "RUN [DATA] --out FILE",
        "score a graph with a trained model",
        "Writes each node's class, probabilities and uncertainties. DATA needs no labels.",
    )
    predict.add_argument("run", metavar="RUN", type=Path, help="a folder that train wrote")
    predict.add_argument("data", metavar="DATA", nargs="?", help=f"{_DATA} (default: the training graph)")
    predict.add_argument("--out", metavar="FILE", type=Path, required=True, help="a .parquet or .csv file")
    add_settings(predict, PLACEMENT)

    prepare = command(
        "prepare",
        "DATA --out DIR --shards N",
        "check a graph and write its shards",
        "Checks a graph and writes it as memory-mappable shards, which train and predict take as DATA.",
    )
    prepare.add_argument("data", metavar="DATA", help=_DATA)
    prepare.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder")
    prepare.add_argument("--shards", metavar="N", type=int, required=True, help="one for each worker that will use it")

    add_benchmarks(commands)

    options, unknown = parser.parse_known_args(arguments)
    chosen = options.parser
    if options.data is None and len(unknown) == 1 and unknown[0][:1] != "-":
        options.data = unknown.pop()  # argparse misses an optional positional that follows a flag
    if unknown:
        word = unknown[0].split("=")[0]
        flags = re.findall(r"--([a-z-]+)", chosen.format_help())
        chosen.error(f"unknown argument {word}{suggestion(word.lstrip('-'), flags, prefix='--')}")
    if options.command == "bench" and options.data is None:
        options.data = GENERATED[0]
    return options
