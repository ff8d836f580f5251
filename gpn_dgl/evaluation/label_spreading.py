"""The baselines that use the training labels and the edges, and no features."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from dgl.nn import LabelPropagation
from torch import Tensor
from torch.nn.functional import one_hot

from gpn_dgl.data.features import Features
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.evaluation.problem import Answers, Problem, View
from gpn_dgl.model.dirichlet import Dirichlet

_FARTHEST_HOP = 10
_NO_MASS = 1e-9  # what label propagation's prior weighs, so that a node that no label reaches guesses


@dataclass(frozen=True, eq=False)
class LabelSpreading:
    problem: Problem
    counts: Callable[[Problem, View], Tensor]
    scaling: FeatureScaling = field(default_factory=lambda: FeatureScaling("none"))
    _posteriors: dict[View, Dirichlet] = field(default_factory=dict, init=False)

    def encode(self, raw: Features, scaled: Features) -> Tensor:
        return torch.empty(scaled.shape[0], 0)

    def posterior(self, view: View) -> Dirichlet:
        if view not in self._posteriors:
            self._posteriors[view] = Dirichlet(self.counts(self.problem, view))
        return self._posteriors[view]

    def answer(self, encoded: Tensor, view: View, nodes: Tensor | slice) -> Answers:
        posterior = self.posterior(view)[nodes]
        return Answers(posterior.probabilities, {"epistemic": -posterior.counts.sum(1)})


def kernel_counts(problem: Problem, view: View) -> Tensor:
    """Zhao et al. 2020: each training node gives its class the standard normal density of its distance in hops."""
    topology, (nodes, labels) = view.graph.topology, problem.labelled(Role.TRAIN)
    counts = np.zeros((topology.nodes, len(problem.targets.classes)))
    density = np.exp(-0.5 * np.arange(_FARTHEST_HOP + 1) ** 2) / np.sqrt(2 * np.pi)
    for label, column in enumerate(counts.T):
        for sources in nodes[labels == label].split(64):  # a breadth-first search for each bit of a word
            reached, before = np.zeros(topology.nodes, np.uint64), np.zeros(topology.nodes, np.uint64)
            reached[sources.numpy()] = np.uint64(1) << np.arange(len(sources), dtype=np.uint64)
            for weight in density:
                column += weight * np.bitwise_count(reached & ~before)
                before, reached = reached, np.bitwise_or.reduceat(reached[topology.indices], topology.indptr[:-1])
    return torch.from_numpy(counts)


def propagated_counts(problem: Problem, view: View) -> Tensor:
    """Zhou et al. 2004."""
    nodes, labels = problem.labelled(Role.TRAIN)
    seeds = torch.zeros(view.graph.topology.nodes, len(problem.targets.classes))
    seeds[nodes] = one_hot(labels, seeds.shape[1]).float()
    return LabelPropagation(k=50, alpha=0.9)(view.dgl, seeds).double() / _NO_MASS
