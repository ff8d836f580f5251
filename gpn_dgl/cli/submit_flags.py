"""Flags and help of `submit`, which stand anywhere among those of the command that it submits."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from gpn_dgl.cli.flags import Parser, add_command, add_options, obeying
from gpn_dgl.cluster.profile import OPTIONS
from gpn_dgl.rules import between

CONTROLS = {
    "status": "show the state of each job",
    "logs": "print the end of each job's log, or of the TASK named after OUT; --lines 0 prints all",
    "results": "gather the table of a sweep, an evaluation or a scaling benchmark",
    "cancel": "stop the jobs; submitting them again resumes",
}
SBATCH_SPELLINGS = {
    "-N": "nodes",
    "-p": "partition",
    "-t": "time",
    "-A": "account",
    "-J": "name",
    "--job-name": "name",
    "-c": "cpus",
    "--cpus-per-task": "cpus",
    "--gres": "gpus",
    "--gpus-per-node": "gpus",
    "--array": "seeds",
    **dict.fromkeys(["-n", "--ntasks", "--ntasks-per-node"], "workers"),
    **dict.fromkeys(["--dependency", "--exclusive", "--mail-type", "--mail-user", "--reservation"], "sbatch"),
}


def add_submit(commands: Any) -> None:
    submit = commands.add_parser(
        "submit",
        usage=f"%(prog)s [options] COMMAND ... --out OUT\n       %(prog)s {'|'.join(CONTROLS)} OUT",
        help="run a command on Slurm, or watch its jobs",
        description="Runs train, evaluate, bench, predict or prepare on Slurm. The command takes its usual flags; "
        "its --workers is the number over all nodes, by default one for each GPU or else for each node. Scripts "
        "and logs go to OUT.slurm. Submitting the same command again resumes it.",
        epilog=" ".join(f"`submit {name} OUT`: {text}." for name, text in CONTROLS.items()),
        allow_abbrev=False,
    )
    submit.set_defaults(parser=submit, quiet=False)
    submit.add_argument(
        "--profile", metavar="FILE", help="YAML defaults for the flags, or a name in distributed/profiles"
    )
    submit.add_argument("--dry-run", action="store_true", help="print the job scripts, and submit nothing")
    submit.add_argument("--wait", action="store_true", help="until the jobs end; fails unless all of them finish")
    train = submit.add_argument_group("with train")
    train.add_argument("--seeds", metavar="LIST", help="a run for each, such as 0-4 or 1,7")
    train.add_argument(
        "--vary",
        metavar="SETTING=LIST",
        action="append",
        default=[],
        help="a run for each value, such as dropout=0.25,0.5 or 'hidden=64;256,256'; can be repeated",
    )
    train.add_argument("--prepare", action="store_true", help="shard the graph first, in a job without GPUs")
    add_options(submit, OPTIONS)


def parse_control(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="gpn-dgl submit")
    command = partial(add_command, parser.add_subparsers(dest="control"))
    for name, summary in CONTROLS.items():
        control = command(name, f"OUT{' [TASK]' * (name == 'logs')}", summary, summary)
        control.add_argument("out", metavar="OUT", type=Path)
        if name == "logs":
            control.add_argument("task", metavar="TASK", nargs="?")
            control.add_argument("--lines", metavar="N", type=obeying(between(0)), default=20)
    return parser.parse_args(arguments)
