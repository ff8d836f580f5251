"""Runs a command."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import TypeAlias

import gpn_dgl
from gpn_dgl.cli.failure import leave_at_once, report_failure
from gpn_dgl.cli.flags import UsageError, chosen_data, chosen_settings, chosen_study
from gpn_dgl.cli.parser import parse
from gpn_dgl.cli.summary import doctor_summary, prepare_summary, train_summary
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.tables import tables
from gpn_dgl.own_process import spare_full_collections
from gpn_dgl.parallel.ranks import launched_rank
from gpn_dgl.signals import RESUMABLE_COMMANDS, Stopped, stoppable

Summary: TypeAlias = Callable[[], str]  # built only by a process that prints it: that of train reads every prediction


def _train(options: Namespace) -> Summary:
    settings = chosen_settings(options)
    model = gpn_dgl.fit(
        chosen_data(options),
        options.out,
        config=options.config,
        overwrite=options.overwrite,
        progress=not options.quiet,
        checkpoint_every=options.checkpoint_every,
        threads=options.threads,
        **settings,
    )
    return lambda: train_summary(model, options.out)


def _predict(options: Namespace) -> Summary:
    if options.queue:
        return _queue(options)
    model, sets = gpn_dgl.load(options.run), {"coverage": options.coverage, "per_class": options.per_class}
    nodes = model.write_predictions(
        options.out, chosen_data(options), only=options.only, **sets, **chosen_settings(options)
    )
    return lambda: f"Wrote predictions for {nodes:,} nodes to {options.out}"


def _queue(options: Namespace) -> Summary:
    if options.only or options.coverage or options.per_class:
        raise UsageError("--queue goes with neither --only nor --coverage")
    model = gpn_dgl.load(options.run)
    queue = model.review_queue(options.queue, chosen_data(options), options.out, **chosen_settings(options))
    return lambda: f"Wrote the {len(queue):,} nodes to review first to {options.out}"


def _explain(options: Namespace) -> Summary:
    explanation = gpn_dgl.load(options.run).explain(options.node, chosen_data(options))
    return lambda: json.dumps(explanation.to_dict(), indent=2) if options.json else explanation.to_text(options.top)


def _report(options: Namespace) -> Summary:
    file = gpn_dgl.load(options.run).report(options.out, options.queue)
    return lambda: f"Wrote {options.out or options.run / file.name}"


def _evaluate(options: Namespace) -> Summary:
    given = chosen_study(options) | chosen_settings(options)
    results = gpn_dgl.evaluate(chosen_data(options), options.out, config=options.config, **given)
    return lambda: f"\n{tables(results)}\nThe tables, JSON and plots are in {options.out}"


def _prepare(options: Namespace) -> Summary:
    manifest = gpn_dgl.prepare(chosen_data(options), options.out, options.shards)
    return lambda: prepare_summary(manifest, options.out)


def _bench(options: Namespace) -> Summary:
    from gpn_dgl.cli.bench import bench

    report = bench(options, chosen_settings(options))
    return lambda: report


def _submit(options: Namespace) -> Summary:
    from gpn_dgl.cli.submit import submit, watch

    report = watch(options) if options.command == "watch" else submit(options)
    return lambda: report


def _doctor(options: Namespace) -> Summary:
    from gpn_dgl.cluster.doctor import examine

    settings = chosen_settings(options)
    description, findings = examine(settings.get("workers", 0), settings.get("device", "auto"))
    if failed := [finding.subject for finding in findings if not finding.ok]:
        raise GpnError(f"failed checks: {', '.join(failed)}\n\n{doctor_summary(description, findings)}")
    return lambda: doctor_summary(description, findings)


_COMMANDS = {
    "train": _train,
    "predict": _predict,
    "explain": _explain,
    "report": _report,
    "evaluate": _evaluate,
    "prepare": _prepare,
    "bench": _bench,
    "submit": _submit,
    "watch": _submit,
    "doctor": _doctor,
}


def _how_to_resume(options: Namespace) -> str:
    if options.command == "submit":
        return "; any jobs that were submitted go on"
    if options.command == "train" and options.overwrite:
        return "; if training had begun, the same command without --overwrite resumes"
    return "; the same command resumes" if options.command in RESUMABLE_COMMANDS else ""


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as after `| head`
        leave_at_once(0)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        spare_full_collections()
    how_to_resume = ""
    with stoppable():
        try:
            options = parse(arguments)
            how_to_resume, rank = _how_to_resume(options), launched_rank()
            speaks = not options.quiet and not (rank and rank.number)
            logging.basicConfig(format="%(message)s")
            logging.getLogger("gpn_dgl").setLevel(
                logging.INFO if speaks and options.command != "doctor" else logging.WARNING
            )
            with stoppable():  # turns what a stop caused into that stop
                summary = _COMMANDS[options.command](options)
            if speaks or options.command == "explain":  # whose summary is its result
                _show(summary())
        except (Exception, KeyboardInterrupt, Stopped) as error:
            return report_failure(error, how_to_resume)
    if rank:
        leave_at_once(0)
    return 0
