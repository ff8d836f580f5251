"""The posterior over each node's class probabilities."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gpn_dgl.model.gamma_entropy import gamma_entropy


@dataclass(frozen=True, eq=False)
class Dirichlet:
    """Dir(α) with α = 1 + `counts`, for non-negative pseudo-counts, nodes x classes.

    >>> posterior = Dirichlet(torch.tensor([[5.0, 1.0]]))
    >>> posterior.probabilities.tolist(), posterior.evidence.tolist()
    ([[0.75, 0.25]], [8.0])
    """

    counts: Tensor

    @cached_property
    def alpha(self) -> Tensor:
        return 1 + self.counts

    @cached_property
    def evidence(self) -> Tensor:
        """α0, the sum of α."""
        return self.alpha.sum(1)

    @cached_property
    def probabilities(self) -> Tensor:
        return self.alpha / self.evidence[:, None]

    @property
    def aleatoric(self) -> Tensor:
        """The entropy of the class probabilities: high where the evidence conflicts."""
        return torch.special.entr(self.probabilities).sum(1)

    @property
    def epistemic(self) -> Tensor:
        """-α0: high where there is little evidence. In float64, so that counts far below 1 still rank."""
        return -(self.counts.sum(1).double() + self.counts.shape[1])

    def entropy(self) -> Tensor:
        """The differential entropy: Σ g(α[c]) - g(α0) - (C-1)·ψ(α0), where g is the entropy of a Gamma."""
        classes = self.counts.shape[1]
        return gamma_entropy(self.alpha).sum(1) - gamma_entropy(self.evidence) - (classes - 1) * self.evidence.digamma()

    def nll(self, labels: Tensor) -> Tensor:
        """Each node's cross-entropy under its class probabilities."""
        return self.evidence.log() - self._alpha_of(labels).log()

    def loss(self, labels: Tensor, entropy_weight: float = 1e-4) -> Tensor:
        """The Bayesian loss, ψ(α0) - ψ(α[y]) - λ·entropy, summed over the nodes."""
        expected_nll = self.evidence.digamma() - self._alpha_of(labels).digamma()
        return (expected_nll - entropy_weight * self.entropy()).sum()

    def sharpened(self, power: float | Tensor) -> "Dirichlet":
        """The same evidence, shared among the classes in proportion to α^power."""
        return Dirichlet((power * self.alpha.log()).softmax(1) * self.counts.sum(1, keepdim=True))

    def __getitem__(self, nodes: Tensor | slice) -> "Dirichlet":
        return Dirichlet(self.counts[nodes])

    def _alpha_of(self, labels: Tensor) -> Tensor:
        if labels.shape != self.counts.shape[:1]:
            raise ValueError(f"expected one label for each of {len(self.counts)} nodes, not {tuple(labels.shape)}")
        return self.alpha.gather(1, labels[:, None].long())[:, 0]
