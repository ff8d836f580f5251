"""Trains a problem's methods by name. Those that share a network train it once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gpn_dgl.evaluation import classifiers, posterior_networks
from gpn_dgl.evaluation.label_spreading import LabelSpreading, kernel_counts, propagated_counts
from gpn_dgl.evaluation.problem import Predictor, Problem, encoded


@dataclass(frozen=True, eq=False)
class Methods:
    problem: Problem
    _trained: dict[str, Predictor] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Any:
        if name not in self._trained:
            with torch.enable_grad(), torch.random.fork_rng(devices=[]):
                self._trained[name] = _TRAINERS[name](self)
        return self._trained[name]


def _gkde_gcn(methods: Methods) -> Predictor:
    teacher, view = methods["gcn"], methods.problem.view
    with torch.no_grad():
        answers = teacher.answer(encoded(teacher, view), view, slice(None))
    return classifiers.gkde_gcn(
        methods.problem, answers.probabilities, methods["kernel-dirichlet"].posterior(view).counts
    )


_TRAINERS: dict[str, Callable[[Methods], Predictor]] = {
    "gpn": lambda of: posterior_networks.gpn(of.problem),
    "paper": lambda of: posterior_networks.paper(of.problem),
    "postnet": lambda of: posterior_networks.postnet(of.problem),
    "postnet-diffused": lambda of: posterior_networks.diffused_afterwards(of["postnet"], of.problem),
    "log-diffusion": lambda of: posterior_networks.log_diffusion(of.problem),
    "appnp": lambda of: classifiers.appnp(of.problem),
    "mlp": lambda of: classifiers.appnp(of.problem, steps=0),
    "gcn": lambda of: classifiers.gcn(of.problem),
    "gcn-dropout": lambda of: classifiers.with_dropout(of["gcn"]),
    "gcn-ensemble": lambda of: classifiers.ensemble(of["gcn"], of.problem),
    "gcn-energy": lambda of: replace(of["gcn"], reading=classifiers.by_energy),
    "gnnsafe": lambda of: replace(of["gcn"], reading=classifiers.by_smoothed_energy),
    "kernel-dirichlet": lambda of: LabelSpreading(of.problem, kernel_counts),
    "gkde-gcn": _gkde_gcn,
    "label-propagation": lambda of: LabelSpreading(of.problem, propagated_counts),
}
