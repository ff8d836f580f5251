"""Accuracy, calibration, and how well uncertainty finds errors and unseen classes."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_calibration_error, multiclass_accuracy

from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import UNSEEN, Targets
from gpn_dgl.model.dirichlet import Dirichlet

_ECE_BINS = 10


def auroc(scores: Tensor, positive: Tensor) -> float | None:
    """None if only one kind occurs. torchmetrics gets ranks: its sigmoid would make all large scores equal."""
    if positive.all() or not positive.any():
        return None
    distinct, ranks = scores.unique(return_inverse=True)
    return float(binary_auroc(ranks.double() / len(distinct), positive.long()))


def calibration_error(confidence: Tensor, correct: Tensor) -> float:
    """Over ten equal bins. torchmetrics would give confidence 1.0 an eleventh."""
    return float(binary_calibration_error(confidence.double().clamp(max=1 - 1e-12), correct.long(), _ECE_BINS))


class SplitMetrics:
    """Keeps a few numbers for each node of one set, from posteriors that arrive in blocks."""

    def __init__(self, targets: Targets, role: Role, ogb_name: str | None) -> None:
        self._targets, self._role, self._ogb_name = targets, role, ogb_name
        self._seen: list[tuple[Tensor, ...]] = []
        self._unseen: list[Tensor] = []

    def add(self, nodes: slice, posterior: Dirichlet) -> None:
        labels, members = torch.from_numpy(self._targets.index[nodes]), self._targets.roles[nodes] == self._role
        seen, unseen = (torch.from_numpy(members) & kind for kind in (labels != UNSEEN, labels == UNSEEN))
        self._unseen.append(posterior[unseen].epistemic)
        posterior, labels = posterior[seen], labels[seen].long()
        nll = posterior.nll(labels).double()
        brier = posterior.probabilities.norm(dim=1).double() ** 2 - 2 * (-nll).exp() + 1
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
                "brier": float(brier.mean().clamp(min=0)),
                "nll": float(nll.mean()),
                "error_auroc": auroc(aleatoric, predicted != labels),
            }
        both = torch.cat([epistemic, *self._unseen])
        metrics["unseen_auroc"] = auroc(both, torch.arange(len(both)) >= len(labels))
        return {**metrics, "nodes": len(labels), "unseen_nodes": len(both) - len(labels)}

    def _accuracy(self, predicted: Tensor, labels: Tensor) -> float:
        if not self._ogb_name:
            return float(multiclass_accuracy(predicted, labels, len(self._targets.classes), average="micro"))
        from ogb.nodeproppred import Evaluator  # slow to import

        return float(Evaluator(self._ogb_name).eval({"y_true": labels[:, None], "y_pred": predicted[:, None]})["acc"])
