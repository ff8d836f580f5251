"""The figures that experiments report. They are fractions, and None where they cannot be computed."""

from typing import TypeAlias

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_average_precision, binary_roc

from gpn_dgl.evaluation.problem import Answers
from gpn_dgl.training.metrics import auroc, brier_scores, calibration_error, ranks

Figures: TypeAlias = dict[str, float | None]

_RECALL = 0.95


def mean(values: Tensor) -> float | None:
    return float(values.double().mean()) if len(values) else None


def is_right(answers: Answers, labels: Tensor) -> Tensor:
    return answers.probabilities.argmax(1) == labels


def quality(answers: Answers, labels: Tensor) -> Figures:
    probabilities, right = answers.probabilities, is_right(answers, labels)
    confidence, of_truth = probabilities.amax(1), probabilities.gather(1, labels[:, None])[:, 0]
    figures = {
        "accuracy": mean(right),
        "confidence": mean(confidence),
        "ece": calibration_error(confidence, right) if len(labels) else None,
        "brier": mean(brier_scores(probabilities, of_truth)),
        "nll": mean(-of_truth.clamp(min=torch.finfo(torch.float32).tiny).log()),
    }
    return figures | ({"class_auroc": auroc(probabilities[:, 1], labels == 1)} if probabilities.shape[1] == 2 else {})


def detection(answers: Answers, positive: Tensor) -> Figures:
    """How well each uncertainty finds the `positive` nodes. AUPR is the average precision."""
    if positive.all() or not positive.any():
        return {}
    figures: Figures = {}
    for name, scores in answers.uncertainties.items():
        false_rate, recall, _ = binary_roc(ranks(scores), positive.long())
        figures |= {
            f"{name}_auroc": auroc(scores, positive),
            f"{name}_aupr": float(binary_average_precision(ranks(scores), positive.long())),
            f"{name}_fpr95": float(false_rate[recall >= _RECALL - 1e-7][0]),
        }
    return figures


def risk_coverage_area(uncertainty: Tensor, wrong: Tensor) -> float:
    """The mean, over k, of the error rate among the k surest nodes. Equally sure nodes share their errors."""
    _, group, sizes = uncertainty.unique(return_inverse=True, return_counts=True)
    errors = (group.bincount(wrong.double()) / sizes).repeat_interleave(sizes)
    return float((errors.cumsum(0) / torch.arange(1, len(errors) + 1)).mean())
