"""Accuracy, calibration, and how well uncertainty finds errors and unseen classes."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_calibration_error, multiclass_accuracy

from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import UNSEEN, Targets
from gpn_dgl.model.dirichlet import Dirichlet

_ECE_BINS = 10


def ranks(scores: Tensor) -> Tensor:
    """From 0 to 1, for torchmetrics, whose sigmoid would make all large scores equal."""
    distinct, places = scores.unique(return_inverse=True)
    return places.double() / len(distinct)


def auroc(scores: Tensor, positive: Tensor) -> float | None:
    """None if only one kind occurs."""
    return float(binary_auroc(ranks(scores), positive.long())) if positive.any() and not positive.all() else None


def brier_scores(probabilities: Tensor, of_truth: Tensor) -> Tensor:
    """Each node's squared distance to its one-hot label."""
    return (probabilities.norm(dim=1).double() ** 2 - 2 * of_truth.double() + 1).clamp(min=0)


def set_figures(covered: Tensor, sizes: Tensor) -> dict[str, float]:
    return {"set_coverage": float(covered.double().mean()), "set_size": float(sizes.double().mean())}


def calibration_error(confidence: Tensor, correct: Tensor) -> float:
    """Over ten equal bins. torchmetrics would give confidence 1.0 an eleventh."""
    return float(binary_calibration_error(confidence.double().clamp(max=1 - 1e-12), correct.long(), _ECE_BINS))


class SplitMetrics:
    """Keeps a few numbers for each node of one set, from posteriors that arrive in blocks.

    `threshold` is the least probability in a prediction set, if those are to be measured.
    """

    def __init__(self, targets: Targets, role: Role, ogb_name: str | None, threshold: float | None = None) -> None:
        self._targets, self._role, self._ogb_name, self._threshold = targets, role, ogb_name, threshold
        self._sets: list[tuple[Tensor, Tensor]] = []
        self._seen: list[tuple[Tensor, ...]] = []
        self._unseen: list[Tensor] = []

    def add(self, nodes: slice, posterior: Dirichlet) -> None:
        labels, members = torch.from_numpy(self._targets.index[nodes]), self._targets.roles[nodes] == self._role
        seen, unseen = (torch.from_numpy(members) & kind for kind in (labels != UNSEEN, labels == UNSEEN))
        self._unseen.append(posterior[unseen].epistemic)
        posterior, labels = posterior[seen], labels[seen].long()
        of_truth = posterior.probabilities.gather(1, labels[:, None])[:, 0]
        nll, brier = posterior.nll(labels).double(), brier_scores(posterior.probabilities, of_truth)
        if self._threshold is not None:
            self._sets.append((of_truth >= self._threshold, (posterior.probabilities >= self._threshold).sum(1)))
        answers = posterior.counts.argmax(1), posterior.probabilities.amax(1), posterior.aleatoric, posterior.epistemic
        self._seen.append((labels, nll, brier, *answers))

    def result(self) -> dict[str, Any]:
        """Nodes of unseen classes count in `unseen_auroc` alone. What cannot be computed is None."""
        labels, nll, brier, predicted, confidence, aleatoric, epistemic = map(torch.cat, zip(*self._seen, strict=True))
        metrics: dict[str, Any] = dict.fromkeys(["accuracy", "ece", "brier", "nll", "error_auroc"])
        if len(labels):
            metrics = {
                "accuracy": self._accuracy(predicted, labels),
                "ece": calibration_error(confidence, predicted == labels),
                "brier": float(brier.mean()),
                "nll": float(nll.mean()),
                "error_auroc": auroc(aleatoric, predicted != labels),
            }
            metrics |= set_figures(*map(torch.cat, zip(*self._sets, strict=True))) if self._sets else {}
        both = torch.cat([epistemic, *self._unseen])
        metrics["unseen_auroc"] = auroc(both, torch.arange(len(both)) >= len(labels))
        return {**metrics, "nodes": len(labels), "unseen_nodes": len(both) - len(labels)}

    def _accuracy(self, predicted: Tensor, labels: Tensor) -> float:
        if not self._ogb_name:
            return float(multiclass_accuracy(predicted, labels, len(self._targets.classes), average="micro"))
        from ogb.nodeproppred import Evaluator  # slow to import

        return float(Evaluator(self._ogb_name).eval({"y_true": labels[:, None], "y_pred": predicted[:, None]})["acc"])
