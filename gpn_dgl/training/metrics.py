"""Accuracy, calibration, and how well uncertainty finds errors and unseen classes."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_calibration_error, multiclass_accuracy

from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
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


def split_metrics(posterior: Dirichlet, targets: Targets, role: Role, ogb_name: str | None) -> dict[str, Any]:
    """Nodes of unseen classes count in `unseen_auroc` alone. What cannot be computed is None."""
    seen, unseen = torch.from_numpy(targets.seen(role)), torch.from_numpy(targets.unseen(role))
    metrics: dict[str, Any] = dict.fromkeys(["accuracy", "ece", "brier", "nll", "error_auroc"])
    if len(seen):
        metrics = _quality(posterior[seen], torch.from_numpy(targets.index)[seen].long(), ogb_name)
    both = torch.cat([seen, unseen])
    metrics["unseen_auroc"] = auroc(posterior.epistemic[both], torch.arange(len(both)) >= len(seen))
    return {**metrics, "nodes": len(seen), "unseen_nodes": len(unseen)}


def _quality(posterior: Dirichlet, labels: Tensor, ogb_name: str | None) -> dict[str, Any]:
    probabilities, predicted = posterior.probabilities, posterior.counts.argmax(1)
    if ogb_name:
        from ogb.nodeproppred import Evaluator  # slow to import

        accuracy = Evaluator(ogb_name).eval({"y_true": labels[:, None], "y_pred": predicted[:, None]})["acc"]
    else:
        accuracy = multiclass_accuracy(predicted, labels, probabilities.shape[1], average="micro")
    nll = posterior.nll(labels).double()
    brier = probabilities.norm(dim=1).double() ** 2 - 2 * (-nll).exp() + 1
    return {
        "accuracy": float(accuracy),
        "ece": calibration_error(probabilities.amax(1), predicted == labels),
        "brier": float(brier.mean().clamp(min=0)),
        "nll": float(nll.mean()),
        "error_auroc": auroc(posterior.aleatoric, predicted != labels),
    }
