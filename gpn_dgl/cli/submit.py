"""The `submit` command, and those that watch its jobs."""

import shlex
from argparse import Namespace
from pathlib import Path

from gpn_dgl.cli.bench_flags import GENERATED
from gpn_dgl.cli.flags import chosen_settings
from gpn_dgl.cluster import control, orders
from gpn_dgl.cluster.gather import gather
from gpn_dgl.cluster.profile import OPTIONS, Profile
from gpn_dgl.cluster.submission import Submission, absolute
from gpn_dgl.cluster.sweep import combinations
from gpn_dgl.config_file import layered_choices
from gpn_dgl.errors import GpnError
from gpn_dgl.settings import CHECKPOINT_EVERY_S


def submit(options: Namespace) -> str:
    order = _order(options, options.submitted)
    if options.dry_run:
        return control.dry_run(order).rstrip()
    control.submit(order)
    submission, out = order.submission, shlex.quote(str(options.submitted.out))
    jobs = ", ".join(batch.tasks[0].job.partition("_")[0] for batch in order.batches)
    tasks = sum(len(batch.tasks) for batch in order.batches)
    news = f"Submitted {tasks} task(s) as job {jobs}" if tasks else "All of it has been measured"
    news += f". See `gpn-dgl submit status {out}`; the logs go to {submission.folder}"
    if not options.wait:
        return news
    print(news, flush=True)
    control.wait(submission)
    report = "\n\n".join(filter(None, [control.status(submission), gather(submission)])).rstrip()
    if unfinished := [task.name for task in submission.tasks if not submission.has_finished(task)]:
        print(report)
        raise GpnError(f"{len(unfinished)} task(s) did not finish; see `gpn-dgl submit logs {out} {unfinished[0]}`")
    return report


def watch(options: Namespace) -> str:
    submission = Submission.read(options.out)
    if options.control == "status":
        return control.status(submission)
    if options.control == "logs":
        return "\n".join(control.logs(submission, options.task, options.lines))
    if options.control == "cancel":
        return f"Cancelled {control.cancel(submission)} job(s)"
    if table := gather(submission):
        return table.rstrip()
    if submission.kind == "single":
        raise GpnError(f"{options.out} is a single job's output, so there is nothing to gather")
    raise GpnError(f"no job of {options.out} has finished")


def _order(options: Namespace, command: Namespace) -> orders.Order:
    profile = Profile.read(options.profile, {name: value for name, value in vars(options).items() if name in OPTIONS})
    out, settings = absolute(command.out), chosen_settings(command)
    workers, device = settings.get("workers", 0), settings.get("device")
    if command.data is not None:
        _require_data(command.data, generated=command.command == "bench")
    if command.command == "train":
        runs = []
        for varied in combinations(options.vary, options.seeds):
            if fixed := varied.keys() & settings.keys():
                raise GpnError(f"{fixed.pop()} is both set and varied; give one of the two")
            runs.append(orders.Run(layered_choices(command.config, settings | varied), varied))
        flags = [f"--{name}" for name in ("overwrite", "quiet") if getattr(command, name)]
        flags += [f"--checkpoint-every={command.checkpoint_every}"] * (command.checkpoint_every != CHECKPOINT_EVERY_S)
        data = str(Path.cwd() / command.data) if command.data.startswith("-") else command.data
        return orders.training(data, out, runs, flags, profile, workers, options.prepare)
    if options.vary or options.seeds is not None or options.prepare:
        raise GpnError(f"--seeds, --vary and --prepare are for train, not for {command.command}")
    if command.command == "predict":
        return orders.prediction(options.arguments, out, profile, workers, device)
    if command.command == "prepare":
        return orders.preparation(options.arguments, out, profile)
    if command.benchmark == "scaling":
        return orders.scaling(options.arguments, out, command.counts, command.threads, profile, device)
    return orders.benchmark(options.arguments, out, profile, "cpu" if command.benchmark == "graph" else device)


def _require_data(data: str, generated: bool) -> None:
    """A typing mistake should not cost a wait in the queue."""
    if not (Path(data).expanduser().exists() or data == "demo" or (generated and data in GENERATED)):
        from gpn_dgl.data.read import named_graph  # needs torch

        named_graph(Path(data))
