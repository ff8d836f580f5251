"""Flags and help of the `bench` commands."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from gpn_dgl.cli.flags import add_command, add_settings, list_of, obeying
from gpn_dgl.rules import ABOVE_ZERO, Rule, between, one_of
from gpn_dgl.settings import FIELDS, MAX_WORKERS

GENERATED = [
    "arxiv-like",
    "products-like",
    "accounts-like",
    "huge-hubs",
    "many-isolated",
    "many-classes",
    "wide-sparse",
]
_PEERS = ["metis", "pyg", "compiled", "eager", "pyarrow"]


def worker_counts(given: list[int] | None, most: int) -> list[int]:
    return sorted(given or [2**power for power in range(most.bit_length())])


def add_benchmarks(commands: Any) -> None:
    summary = "time the stages, or scaling over workers"
    bench = commands.add_parser("bench", help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    command = partial(add_command, bench.add_subparsers(dest="benchmark", required=True, metavar="BENCHMARK"))
    stages = command(
        "stages",
        "[DATA] --out DIR",
        "time each stage beside its peers and its floor",
        "Times load, shard, push, step, epoch, predict, the whole train command, explain and report on one worker, "
        "beside other programs. The command trains 10 epochs unless --epochs is given.",
    )
    scaling = command(
        "scaling",
        "[DATA] --out DIR",
        "time the training step on ever more workers",
        "Times the training step on each number of workers, and splits it into compute, exchange and waiting.",
    )
    graph = command(
        "graph",
        "SHAPE --out FILE",
        "write a generated graph",
        "Writes a generated graph as an .npz file, or as tables.",
    )
    graph.add_argument("data", metavar="SHAPE", type=obeying(one_of(*GENERATED)), help=", ".join(GENERATED))
    graph.add_argument("--out", metavar="FILE", type=Path, required=True, help="a new .npz file, or a folder for CSV")

    def option(parser: argparse.ArgumentParser, flag: str, rule: Rule, default: Any, text: str) -> None:
        parser.add_argument(flag, type=obeying(rule), default=default, metavar=rule.metavar, help=text)

    for parser, threads in [(stages, "all cores"), (scaling, "1 on the CPU")]:
        about = f"a generated graph ({', '.join(GENERATED)}), or any DATA of train (default: {GENERATED[0]})"
        parser.add_argument("data", metavar="DATA", nargs="?", help=about)
        parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder for the results")
        option(parser, "--runs", between(1, 10_000), 5, "timed repeats (default: 5)")
        option(parser, "--threads", between(1, 4096), None, f"for each process (default: {threads})")
        add_settings(parser, [name for name in FIELDS if name != "workers"])
    for parser in (stages, scaling, graph):
        option(parser, "--scale", ABOVE_ZERO, 1.0, "multiplies a generated graph's nodes and edges (default: 1)")
        option(parser, "--graph-seed", between(0), 0, "seeds a generated graph (default: 0)")

    option(stages, "--shards", between(2, MAX_WORKERS), 8, "that the shard stage writes (default: 8)")
    stages.add_argument(
        "--peers",
        type=lambda text: [peer for peer in list_of(one_of(*_PEERS, "none"))(text) if peer != "none"],
        default=_PEERS,
        metavar="LIST",
        help=f"none, or some of {','.join(_PEERS)}: METIS alone, PyG's get_ppr, a plain PyTorch GPN, "
        "and for tables their bare parse (default: all)",
    )
    scaling.add_argument(
        "--workers",
        dest="counts",
        type=list_of(between(1, MAX_WORKERS)),
        metavar="N,N",
        help="the numbers of workers (default: powers of two, up to the GPUs or else the cores)",
    )
    option(
        scaling, "--only", between(1, MAX_WORKERS), None, "measure just this one of --workers, as a submitted job does"
    )
    scaling.add_argument(
        "--mode",
        dest="modes",
        type=list_of(one_of("strong", "weak")),
        default=["strong", "weak"],
        metavar="LIST",
        help="strong keeps the graph, weak keeps the nodes for each worker (default: strong,weak)",
    )
