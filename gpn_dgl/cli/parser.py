"""Flags and help. Nothing here imports torch."""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpn_dgl import __version__
from gpn_dgl.cli.bench_flags import GENERATED, add_benchmarks
from gpn_dgl.cli.flags import Parser, add_command, add_options, add_settings, add_tables, obeying
from gpn_dgl.cli.submit_flags import CONTROLS, SBATCH_SPELLINGS, add_submit, parse_control
from gpn_dgl.errors import suggestion
from gpn_dgl.evaluation import study
from gpn_dgl.rules import NOT_NEGATIVE, between
from gpn_dgl.settings import (
    CHECKPOINT_EVERY_S,
    COVERAGE,
    FIELDS,
    MAX_WORKERS,
    PLACEMENT,
    QUEUE_LENGTH,
    QUEUE_LENGTHS,
    THREADS,
)

_DATA = (
    "a folder with nodes and edges as CSV, TSV or Parquet; a table of nodes, with --edges; "
    "demo, cora-ml, citeseer, pubmed, amazon-photos, amazon-computers, coauthor-cs, coauthor-physics, ogbn-arxiv or "
    "another ogbn-* name; an .npz file; an OGB folder; a dgl.save_graphs file; or a folder that prepare wrote"
)
_RUN = "a folder that train wrote"
_SUBMITTABLE = ("train", "evaluate", "bench", "predict", "prepare")


def parse(arguments: Sequence[str] | None, outer: argparse.ArgumentParser | None = None) -> argparse.Namespace:
    """`outer` is the parser of `submit`, if that was in front of the `arguments`."""
    options, unknown = _parser().parse_known_args(arguments)
    if options.command == "submit":
        return _with_submitted(options, unknown)
    if getattr(options, "data", "") is None and len(unknown) == 1 and unknown[0][:1] != "-":
        options.data = unknown.pop()  # argparse misses an optional positional that follows a flag
    if unknown:
        _refuse_unknown(options.parser, unknown[0], outer)
    if options.command == "bench" and options.data is None:
        options.data = GENERATED[0]
    return options


def _with_submitted(options: argparse.Namespace, rest: list[str]) -> argparse.Namespace:
    """What `submit` has not recognised is the command to submit."""
    names = (*_SUBMITTABLE, *CONTROLS)
    places = [place for place, word in enumerate(rest) if word in names and rest[place - 1 : place] != ["--out"]]
    if not places or (rest[0] not in names and not rest[0].startswith("-")):
        options.parser.error(f"submit must be followed by one of {', '.join(names)}")
    before = [word for word in rest[: places[0]] if word != "--"]
    options.arguments = rest[places[0] :] + before
    if options.arguments[0] in CONTROLS:
        return argparse.Namespace(command="watch", **vars(parse_control(options.arguments)))
    options.submitted = parse(options.arguments, options.parser)
    return options


def _refuse_unknown(
    parser: argparse.ArgumentParser, argument: str, outer: argparse.ArgumentParser | None = None
) -> None:
    word = argument.split("=")[0]
    flags = re.findall(r"--([a-z-]+)", parser.format_help() + (outer.format_help() if outer else ""))
    meant = SBATCH_SPELLINGS.get(word, word) if outer else word
    parser.error(f"unknown argument {word}{suggestion(meant.lstrip('-'), flags, prefix='--')}")


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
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
    train.add_argument(
        "--checkpoint-every",
        metavar="SECONDS",
        type=obeying(NOT_NEGATIVE),
        default=CHECKPOINT_EVERY_S,
        help=f"between checkpoints, {CHECKPOINT_EVERY_S:g} unless given; a signal to stop writes one too",
    )
    train.add_argument(
        "--threads",
        metavar="N",
        type=obeying(THREADS),
        default=0,
        help="for each worker, in place of its share of the cores, or of the number that a resumed run had",
    )
    add_tables(train)
    add_settings(train, list(FIELDS))

    predict = command(
        "predict",
        "RUN [DATA] --out FILE",
        "score a graph with a trained model",
        "Writes each node's class, probabilities and uncertainties. DATA needs no labels.",
    )
    predict.add_argument("run", metavar="RUN", type=Path, help=_RUN)
    predict.add_argument("data", metavar="DATA", nargs="?", help=f"{_DATA} (default: the training graph)")
    predict.add_argument("--out", metavar="FILE", type=Path, required=True, help="a .parquet or .csv file")
    predict.add_argument(
        "--coverage",
        metavar="X",
        type=obeying(COVERAGE),
        help="add each node's set of classes, which holds the true one for this share of the nodes, such as 0.9",
    )
    predict.add_argument("--per-class", action="store_true", help="give each class that coverage, rare ones too")
    predict.add_argument("--only", metavar="IDS", help="score just these nodes: a file of ids, or ids with commas")
    predict.add_argument(
        "--queue",
        metavar="N",
        type=obeying(between(1)),
        help="write just the N nodes to review first, with their doubts; not with --only or --coverage",
    )
    add_tables(predict, for_training=False)
    add_settings(predict, PLACEMENT)

    explain = command(
        "explain",
        "RUN NODE [DATA]",
        "show why a node got its answer",
        "Shows which nodes supplied a node's evidence and for which classes, and where doubt about it comes from.",
    )
    explain.add_argument("run", metavar="RUN", type=Path, help=_RUN)
    explain.add_argument("node", metavar="NODE", help="its id")
    explain.add_argument("data", metavar="DATA", nargs="?", help="as for predict (default: the training graph)")
    explain.add_argument(
        "--top", metavar="N", type=obeying(between(0)), default=10, help="sources to list (default: 10)"
    )
    explain.add_argument("--json", action="store_true", help="print JSON, with all sources")
    add_tables(explain, for_training=False)

    report = command(
        "report",
        "RUN [--out FILE]",
        "write a run's metrics, charts and review queue as a web page",
        "Writes one HTML file, which works offline.",
    )
    report.add_argument("run", metavar="RUN", type=Path, help=_RUN)
    report.add_argument("--out", metavar="FILE", type=Path, help="an .html file (default: RUN/report.html)")
    report.add_argument(
        "--queue",
        metavar="N",
        type=obeying(QUEUE_LENGTHS),
        default=QUEUE_LENGTH,
        help=f"nodes in the review queue (default: {QUEUE_LENGTH})",
    )

    evaluate = command(
        "evaluate",
        "DATA --out DIR",
        "compare GPN with baselines in the paper's experiments",
        "Trains GPN and its baselines on each split, and measures accuracy, calibration, and how well uncertainty "
        "finds errors, left-out classes, noisy features and shifted edges. The same command again resumes, and one "
        "with more splits, methods or experiments adds them. Each worker takes whole trials. The settings are those "
        "of the method gpn, but --epochs and --patience apply to all.",
    )
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    evaluate.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the folder for tables, JSON and plots"
    )
    evaluate.add_argument("--config", metavar="FILE", type=Path, help="YAML settings, such as a run's config.yaml")
    add_tables(evaluate)
    add_options(evaluate, study.OPTIONS)
    add_settings(evaluate, study.SETTINGS)

    prepare = command(
        "prepare",
        "DATA --out DIR --shards N",
        "check a graph and write its shards",
        "Checks a graph and writes it as memory-mappable shards, which train and predict take as DATA. "
        "The same command again resumes.",
    )
    prepare.add_argument("data", metavar="DATA", help=_DATA)
    prepare.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder")
    prepare.add_argument(
        "--shards",
        metavar="N",
        type=obeying(between(1, MAX_WORKERS)),
        required=True,
        help="one for each worker that will use it",
    )
    add_tables(prepare)

    add_benchmarks(commands)
    add_submit(commands)

    doctor = command(
        "doctor",
        "[--workers N]",
        "check this machine, or the nodes of a job",
        "Prints versions, devices and kernels, and checks that these work and that the workers reach each other. "
        "It starts at least two workers, unless torchrun or srun has started it.",
    )
    add_settings(doctor, ["workers", "device"])
    return parser
