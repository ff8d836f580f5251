"""Runs a command, and turns what the user can put right into one line and an exit code."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gpn_dgl
from gpn_dgl.cli.parser import parse
from gpn_dgl.cli.summary import prepare_summary, train_summary
from gpn_dgl.errors import explain
from gpn_dgl.settings import FIELDS, checked

Summary: TypeAlias = Callable[[], str]  # built only by a process that prints it: that of train reads every prediction


def _settings(options: Namespace) -> dict[str, Any]:
    return checked({name: value for name, value in vars(options).items() if name in FIELDS})


def _train(options: Namespace) -> Summary:
    settings = _settings(options)
    model = gpn_dgl.fit(
        options.data,
        options.out,
        config=options.config,
        overwrite=options.overwrite,
        progress=not options.quiet,
        **settings,
    )
    return lambda: train_summary(model, options.out)


def _predict(options: Namespace) -> Summary:
    nodes = gpn_dgl.load(options.run).write_predictions(options.out, options.data, **_settings(options))
    return lambda: f"Wrote predictions for {nodes:,} nodes to {options.out}"


def _prepare(options: Namespace) -> Summary:
    manifest = gpn_dgl.prepare(options.data, options.out, options.shards)
    return lambda: prepare_summary(manifest, options.out)


def _bench(options: Namespace) -> Summary:
    from gpn_dgl.cli.bench import bench

    report = bench(options, _settings(options))
    return lambda: report


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    speaks = not options.quiet and os.environ.get("RANK", "0") == "0"
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gpn_dgl").setLevel(logging.INFO if speaks else logging.WARNING)
    try:
        summary = {"train": _train, "predict": _predict, "prepare": _prepare, "bench": _bench}[options.command](options)
        if speaks:
            print(summary())
    except KeyboardInterrupt:
        hint = "; the same command resumes the run" if options.command == "train" and not options.overwrite else ""
        print(f"gpn-dgl: interrupted{hint}", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"gpn-dgl: error: {message}", file=sys.stderr)
        return 1
    return 0
