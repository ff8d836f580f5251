"""The `submit` command, and those that watch its jobs."""

import re
import shlex
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from gpn_dgl.cli.bench_flags import GENERATED, worker_counts
from gpn_dgl.cli.flags import chosen_data, chosen_settings, chosen_study
from gpn_dgl.cluster import control, orders
from gpn_dgl.cluster.gather import gather
from gpn_dgl.cluster.profile import OPTIONS, Profile
from gpn_dgl.cluster.status import logs, status
from gpn_dgl.cluster.submission import Submission, absolute
from gpn_dgl.cluster.sweep import combinations
from gpn_dgl.config_file import layered_choices
from gpn_dgl.data.tables.source import Tables, as_tables
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.study import study_and_settings
from gpn_dgl.files import files_under
from gpn_dgl.settings import as_flags
from gpn_dgl.training.run_folder import RunFolder

_ALL_DONE = "All of it is done already"
_QUICKLY_READ_BYTES = 32 << 20  # little enough for a login node
_OWN_TO_A_SPLIT = ("splits", "first_split", "workers", "device")


def submit(options: Namespace) -> str:
    order = _order(options, options.submitted)
    if options.dry_run:
        return control.dry_run(order).rstrip() or _ALL_DONE
    control.submit(order)
    submission, out = order.submission, shlex.quote(str(options.submitted.out))
    jobs = ", ".join(batch.tasks[0].job.partition("_")[0] for batch in order.batches)
    tasks = sum(len(batch.tasks) for batch in order.batches)
    news = f"Submitted {tasks} task(s) as job {jobs}" if tasks else _ALL_DONE
    news += f". See `gpn-dgl submit status {out}`; the logs go to {submission.folder}"
    if not options.wait:
        return news
    print(news, flush=True)
    control.wait(submission)
    report = "\n\n".join(filter(None, [status(submission), gather(submission)])).rstrip()
    if unfinished := [task.name for task in submission.tasks if not submission.has_finished(task)]:
        print(report)
        raise GpnError(f"{len(unfinished)} task(s) did not finish; see `gpn-dgl submit logs {out} {unfinished[0]}`")
    return report


def watch(options: Namespace) -> str:
    submission = Submission.read(options.out)
    if options.control == "status":
        return status(submission)
    if options.control == "logs":
        return "\n".join(logs(submission, options.task, options.lines))
    if options.control == "cancel":
        return f"Cancelled {control.cancel(submission)} job(s)"
    if table := gather(submission):
        return table.rstrip()
    if submission.kind == "single":
        raise GpnError(f"{options.out} is a single job's output, so there is nothing to gather")
    raise GpnError(f"no job of {options.out} has finished")


def _order(options: Namespace, typed: Namespace) -> orders.Order:
    profile = Profile.read(options.profile, {name: value for name, value in vars(options).items() if name in OPTIONS})
    settings = chosen_settings(typed)
    placement = {name: settings[name] for name in ("workers", "device") if name in settings}
    data = re.sub("^-", "./-", typed.data or "")  # or the job would take it for a flag
    tables = chosen if isinstance(chosen := chosen_data(typed), Tables) else None
    command = orders.Command(options.arguments, data, absolute(typed.out), profile, tables, **placement)
    if not profile.waits_for_a_job:  # which may yet write the inputs
        _require_inputs(typed)
    if typed.command == "train":
        return _training(options, typed, command)
    if typed.command == "evaluate" and not (options.vary or options.prepare):
        return _evaluation(options, typed, command)
    if options.vary or options.seeds is not None or options.prepare:
        raise GpnError(f"--seeds, --vary and --prepare are for train, not for {typed.command}")
    if typed.command == "predict":
        from gpn_dgl.training.tables import require_table_name  # needs pyarrow

        require_table_name(typed.out)
        return orders.prediction(command)
    if typed.command == "prepare":
        return orders.preparation(command)
    if typed.benchmark != "scaling":
        return orders.benchmark(replace(command, device="cpu") if typed.benchmark == "graph" else command)
    counts = worker_counts(typed.counts, most=command.placed()[1])
    # A weak series takes its settings from the fewest workers, and divides a user's graph for the most.
    weak = "weak" in typed.modes and (counts[0], typed.data in GENERATED or counts[-1])
    inputs = sorted(settings.items()), sorted(typed.modes), typed.runs, typed.scale, typed.graph_seed, weak
    return orders.scaling(command, counts, typed.threads, inputs)


def _training(options: Namespace, typed: Namespace, command: orders.Command) -> orders.Order:
    settings, runs = chosen_settings(typed), []
    for varied in combinations(options.vary, options.seeds):
        if fixed := varied.keys() & settings.keys():
            raise GpnError(f"{fixed.pop()} is both set and varied; give one of the two")
        runs.append(orders.Run(layered_choices(typed.config, settings | varied), varied))
    others = {name: getattr(typed, name) for name in ("checkpoint_every", "threads")}
    flags = as_flags({name: value for name, value in others.items() if value != typed.parser.get_default(name)})
    return orders.training(command, runs, flags + ["--quiet"] * typed.quiet, typed.overwrite, options.prepare)


def _evaluation(options: Namespace, typed: Namespace, command: orders.Command) -> orders.Order:
    seeds = {} if options.seeds is None else {"seeds": options.seeds}  # which submit's own flag has taken
    study, choices = study_and_settings(chosen_study(typed) | seeds | chosen_settings(typed), typed.config)
    shared = {name: value for name, value in (asdict(study) | choices).items() if name not in _OWN_TO_A_SPLIT}
    return orders.evaluation(command, study.split_seeds, as_flags(shared) + ["--quiet"] * typed.quiet)


def _require_inputs(typed: Namespace) -> None:
    """A typing mistake should not cost a wait in the queue."""
    if typed.command == "predict":
        RunFolder(typed.run).require_finished()
    if tables := as_tables(chosen_data(typed)):
        files = files_under(tables.files())
        if typed.command != "predict" and sum(file.stat().st_size for file in files) <= _QUICKLY_READ_BYTES:
            from gpn_dgl.data.tables.read import read_tables  # slow to import

            read_tables(tables)
    built_in = [None, "demo", *(GENERATED if typed.command == "bench" else ())]
    if typed.data not in built_in and not Path(typed.data).expanduser().exists():
        from gpn_dgl.data.read import named_graph  # needs torch

        named_graph(Path(typed.data))
