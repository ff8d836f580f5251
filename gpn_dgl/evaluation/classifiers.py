"""The baselines that train a network. Their settings are those of the GPN authors' comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import dgl.ops
import torch
from torch import Tensor
from torch.distributions import Dirichlet as TorchDirichlet
from torch.distributions import kl_divergence
from torch.nn.functional import cross_entropy, kl_div, one_hot

from gpn_dgl.data.features import Features
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.evaluation.fitting import fit_by_validation
from gpn_dgl.evaluation.networks import APPNP, GCN
from gpn_dgl.evaluation.posterior_networks import paper_scaling
from gpn_dgl.evaluation.problem import Answers, Problem, View
from gpn_dgl.model.counts import clamped_exp
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.model.encoder import Inputs, as_inputs
from gpn_dgl.settings import LARGE_TRAINING_SET
from gpn_dgl.training.adam import Adam, Rates

ENSEMBLE_MEMBERS = 5
_DROPOUT_SAMPLES = 10
_KERNEL_WEIGHT, _TEACHER_EPOCHS = 1e-3, 200
_CPU = torch.device("cpu")  # DGL's layers run there

Network: TypeAlias = APPNP | GCN


def by_softmax(logits: Tensor, view: View, nodes: Tensor | slice) -> Answers:
    return Answers(logits[0, nodes].softmax(1))


def by_energy(logits: Tensor, view: View, nodes: Tensor | slice, smoothings: int = 0) -> Answers:
    """Liu et al. 2020. GNNSafe (Wu et al. 2023) twice moves each energy halfway to its neighbours' mean."""
    energy = -logits[0].logsumexp(1)
    for _ in range(smoothings):
        energy = energy.lerp(dgl.ops.copy_u_mean(view.dgl, energy), 0.5)
    return Answers(logits[0, nodes].softmax(1), {"epistemic": energy[nodes]})


def by_disagreement(logits: Tensor, view: View, nodes: Tensor | slice) -> Answers:
    """The mutual information between the class and the sample."""
    samples = logits[:, nodes].double().softmax(2)
    mean = samples.mean(0)
    information = torch.special.entr(mean).sum(1) - torch.special.entr(samples).sum(2).mean(0)
    return Answers(mean.float(), {"epistemic": information})


def by_evidence(logits: Tensor, view: View, nodes: Tensor | slice) -> Answers:
    posterior = Dirichlet(clamped_exp(logits[0, nodes]))
    return Answers(posterior.probabilities, {"epistemic": posterior.epistemic})


by_smoothed_energy = partial(by_energy, smoothings=2)


@dataclass(frozen=True, eq=False)
class Classifier:
    """`reading` takes logits as samples x nodes x classes, with a sample for each network or dropout mask."""

    scaling: FeatureScaling
    networks: Sequence[Network]
    reading: Callable[[Tensor, View, Tensor | slice], Answers] = by_softmax
    dropout_samples: int = 0

    def encode(self, raw: Features, scaled: Features) -> Tensor:
        inputs = as_inputs(scaled, _CPU)
        return torch.stack([network.encoder(inputs) for network in self.networks], 1)

    def answer(self, encoded: Tensor, view: View, nodes: Tensor | slice) -> Answers:
        if self.dropout_samples and isinstance(network := self.networks[0], GCN):
            values = network.first(view.dgl, encoded[:, 0])
            logits = [network.after_first(values.clone(), view.dgl, key) for key in range(self.dropout_samples)]
        else:
            logits = [network(part, view.dgl) for network, part in zip(self.networks, encoded.unbind(1), strict=True)]
        return self.reading(torch.stack(logits), view, nodes)


@dataclass(frozen=True)
class _Sizes:
    hidden: tuple[int, ...] = (64,)
    dropout: float = 0.5
    weight_decay: float = 1e-4
    teleport: float = 0.1

    def on(self, problem: Problem) -> "_Sizes":
        """The authors give none for large training sets, where every network gets GPN's."""
        ours, is_large = problem.settings, problem.targets.class_counts.sum() >= LARGE_TRAINING_SET
        return _Sizes(ours.hidden, ours.dropout, 0.0, 0.2) if is_large else self

    def widths(self, problem: Problem) -> list[int]:
        return [problem.view.graph.features.shape[1], *self.hidden, len(problem.targets.classes)]


def appnp(problem: Problem, steps: int = 10) -> Classifier:
    sizes = _Sizes().on(problem)
    torch.manual_seed(problem.settings.seed)
    classifier = _trained(APPNP(sizes.widths(problem), sizes.dropout, sizes.teleport, steps), sizes, problem)
    return replace(classifier, reading=by_smoothed_energy if steps else by_energy)


def gcn(problem: Problem, member: int = 0) -> Classifier:
    sizes = _Sizes(dropout=0.8).on(problem)
    torch.manual_seed(hash((problem.settings.seed, member)) % 2**63)
    return _trained(GCN(sizes.widths(problem), sizes.dropout), sizes, problem)


def with_dropout(gcn: Classifier) -> Classifier:
    return replace(gcn, reading=by_disagreement, dropout_samples=_DROPOUT_SAMPLES)


def ensemble(first: Classifier, problem: Problem) -> Classifier:
    others = [gcn(problem, member).networks[0] for member in range(1, ENSEMBLE_MEMBERS)]
    return Classifier(first.scaling, [*first.networks, *others], by_disagreement)


def gkde_gcn(problem: Problem, teacher: Tensor, kernel_counts: Tensor) -> Classifier:
    """Zhao et al. 2020: a GCN that gives evidence, drawn towards a plain GCN's probabilities and the graph kernel."""
    sizes, (nodes, labels) = _Sizes(hidden=(16,), weight_decay=5e-4).on(problem), problem.labelled(Role.TRAIN)
    truth, log_teacher = one_hot(labels, teacher.shape[1]), teacher.clamp(min=1e-7).log()
    kernel = TorchDirichlet(1 + kernel_counts, validate_args=False)

    def loss(logits: Tensor, epoch: int) -> Tensor:
        posterior = Dirichlet(clamped_exp(logits))
        known = posterior[nodes]
        variance = known.probabilities * (1 - known.probabilities) / (known.evidence[:, None] + 1)
        squared_error = ((truth - known.probabilities).square() + variance).sum()
        from_kernel = kl_divergence(TorchDirichlet(posterior.alpha.double(), validate_args=False), kernel).sum()
        from_teacher = kl_div(log_teacher, posterior.probabilities, reduction="sum")
        return squared_error + _KERNEL_WEIGHT * from_kernel + min(1, epoch / _TEACHER_EPOCHS) * from_teacher

    torch.manual_seed(problem.settings.seed)
    network = GCN(sizes.widths(problem), sizes.dropout)
    trained = _trained(network, sizes, problem, loss, lambda logits: Dirichlet(clamped_exp(logits)).probabilities.log())
    return replace(trained, reading=by_evidence)


def _trained(
    network: Network,
    sizes: _Sizes,
    problem: Problem,
    loss: Callable[[Tensor, int], Tensor] | None = None,
    log_probabilities: Callable[[Tensor], Tensor] = lambda logits: logits.log_softmax(1),
) -> Classifier:
    features, (nodes, labels) = problem.view.graph.features, problem.labelled(Role.TRAIN)
    scaling = FeatureScaling.fit(paper_scaling(problem.view.graph), features, nodes.numpy())
    inputs: Inputs = as_inputs(scaling(features), _CPU)

    def logits() -> Tensor:
        return network(network.encoder(inputs), problem.view.dgl)

    def epoch_loss(epoch: int) -> Tensor:
        return loss(logits(), epoch) if loss else cross_entropy(logits()[nodes], labels)

    optimiser = Adam([(network.parameters(), Rates(0.01, sizes.weight_decay))])
    fit_by_validation(network, optimiser, epoch_loss, lambda: log_probabilities(logits()), problem)
    return Classifier(scaling, [network])
