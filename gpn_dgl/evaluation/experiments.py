"""Each experiment takes a trial and a method's name, and gives figures for each of its conditions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.arrays import sample_of
from gpn_dgl.data.split import Role
from gpn_dgl.evaluation.metrics import Figures, detection, is_right, mean, quality, risk_coverage_area
from gpn_dgl.evaluation.posterior_networks import PosteriorNetwork
from gpn_dgl.evaluation.problem import Answers, Predictor, Problem, encoded
from gpn_dgl.evaluation.trial import NOISE_SHARES, Trial
from gpn_dgl.model.projection import on_main_axes
from gpn_dgl.training.metrics import set_figures

_PICTURED_METHODS, _PICTURED_NODES = ("gpn", "paper"), 1500


def clean(trial: Trial, method: str) -> dict[str, Any]:
    predictor, (nodes, labels) = trial.clean[method], trial.clean.problem.labelled(Role.TEST)
    answers = predictor.answer(encoded(predictor, trial.view), trial.view, nodes)
    wrong = ~is_right(answers, labels)
    figures = quality(answers, labels)
    if isinstance(predictor, PosteriorNetwork) and (threshold := predictor.model.conformal.threshold()) is not None:
        sets = answers.probabilities >= threshold
        figures |= set_figures(sets.gather(1, labels[:, None])[:, 0], sets.sum(1))
    areas = {f"{name}_aurc": risk_coverage_area(scores, wrong) for name, scores in answers.uncertainties.items()}
    conditions = {"clean": figures, "errors": detection(answers, wrong) | areas}
    return {"conditions": conditions, "latent": _picture(predictor, method, trial.clean.problem)}


def left_out(trial: Trial, method: str) -> dict[str, Any]:
    predictor, problem = trial.without_classes[method], trial.without_classes.problem
    nodes = torch.from_numpy(np.flatnonzero(problem.targets.roles == Role.TEST))
    labels = torch.from_numpy(problem.targets.index).long()[nodes]
    answers, unseen = predictor.answer(encoded(predictor, trial.view), trial.view, nodes), labels < 0
    figures = quality(answers[~unseen], labels[~unseen]) | detection(answers, unseen)
    return {"conditions": {"left-out": figures}, "latent": _picture(predictor, method, problem)}


def noise(trial: Trial, method: str) -> dict[str, Any]:
    """Noise replaces a row after its scaling, so the row's raw size gives nothing away."""
    predictor, raw = trial.clean[method], trial.view.graph.features
    untouched, conditions = encoded(predictor, trial.view), {}
    nodes, labels = trial.clean.problem.labelled(Role.TEST)
    was_right = is_right(predictor.answer(untouched, trial.view, nodes), labels)
    for kind, rows in trial.noise.items():
        single, many = (
            predictor.encode(raw[some], rows[: len(some)]) for some in (trial.single_nodes, trial.noisy_nodes)
        )
        conditions[f"{kind} single"] = _one_at_a_time(trial, predictor, untouched, single)
        for share in (0, *NOISE_SHARES):
            conditions[f"{kind} {share}"] = _all_at_once(
                trial, predictor, untouched, many[: round(share * len(untouched))], was_right
            )
    return {"conditions": conditions}


def edges(trial: Trial, method: str) -> dict[str, Any]:
    predictor, (nodes, labels) = trial.clean[method], trial.clean.problem.labelled(Role.TEST)
    rows, views = encoded(predictor, trial.view), trial.shifted_views
    views = {(kind, 0): trial.view for kind, _ in views} | views
    conditions = {
        f"{kind} {share}": quality(predictor.answer(rows, view, nodes), labels) for (kind, share), view in views.items()
    }
    return {"conditions": conditions}


RUN: dict[str, Callable[[Trial, str], dict[str, Any]]] = {
    "clean": clean,
    "left-out": left_out,
    "noise": noise,
    "edges": edges,
}


def _one_at_a_time(trial: Trial, predictor: Predictor, untouched: Tensor, noisy: Tensor) -> Figures:
    """The nodes with noise are to be told from the same nodes without."""
    nodes, rows, parts = torch.from_numpy(trial.single_nodes), untouched.clone(), []
    for node, row in zip(nodes.split(1), noisy, strict=True):
        rows[node] = row
        parts.append(predictor.answer(rows, trial.view, node))
        rows[node] = untouched[node]
    before, after = predictor.answer(untouched, trial.view, nodes), Answers.joined(parts)
    labels = torch.from_numpy(trial.clean.problem.targets.index).long()[nodes]
    return quality(after, labels) | detection(
        Answers.joined([before, after]), torch.arange(2 * len(nodes)) >= len(nodes)
    )


def _all_at_once(trial: Trial, predictor: Predictor, untouched: Tensor, noisy: Tensor, was_right: Tensor) -> Figures:
    (nodes, labels), changed = (
        trial.clean.problem.labelled(Role.TEST),
        torch.from_numpy(trial.noisy_nodes[: len(noisy)]),
    )
    rows, is_noisy = untouched.clone(), torch.isin(nodes, changed)
    rows[changed] = noisy
    after = predictor.answer(rows, trial.view, nodes)
    lost = was_right.double() - is_right(after, labels).double()
    return quality(after, labels) | {"others_lose": mean(lost[~is_noisy])} | detection(after, is_noisy)


def _picture(predictor: Predictor, method: str, problem: Problem) -> dict[str, list[Any]] | None:
    """Some test nodes on the two main axes of their latent points. A label of None is a class that was not seen."""
    if method not in _PICTURED_METHODS or not isinstance(predictor, PosteriorNetwork):
        return None
    nodes = sample_of(np.flatnonzero(problem.targets.roles == Role.TEST), _PICTURED_NODES)
    raw = problem.view.graph.features[nodes]
    x, y = on_main_axes(predictor.latent(raw)).T
    evidence = predictor.encode(raw, predictor.scaling(raw)).sum(1).log10().cpu().double()
    labels = [int(problem.targets.classes[index]) if index >= 0 else None for index in problem.targets.index[nodes]]
    columns = {"x": x, "y": y, "log10_evidence": evidence}
    return {"label": labels} | {name: column.round(decimals=3).tolist() for name, column in columns.items()}
