import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from gpn_dgl.evaluation.metrics import detection, quality, risk_coverage_area
from gpn_dgl.evaluation.problem import Answers


@pytest.mark.parametrize("levels", [7, 10**9], ids=["ties", "distinct"])
def test_detection_matches_scikit_learn_for_scores_of_any_size(levels):
    rng = np.random.default_rng(0)
    positive = rng.random(400) < 0.3
    scores = -1e6 * np.ceil(levels * rng.random(400) ** (1 + 2 * positive))
    figures = detection(Answers(torch.full((400, 2), 0.5), {"epistemic": torch.tensor(scores)}), torch.tensor(positive))
    false_rate, recall, _ = sk.roc_curve(positive, scores, drop_intermediate=False)
    assert figures["epistemic_auroc"] == pytest.approx(sk.roc_auc_score(positive, scores), abs=1e-6)
    assert figures["epistemic_aupr"] == pytest.approx(sk.average_precision_score(positive, scores), abs=1e-6)
    assert figures["epistemic_fpr95"] == pytest.approx(false_rate[recall >= 0.95].min(), abs=1e-6)
    assert figures["aleatoric_auroc"] == 0.5


def test_nothing_is_detected_where_there_is_nothing_to_find():
    assert detection(Answers(torch.full((4, 2), 0.5)), torch.zeros(4, dtype=torch.bool)) == {}


def test_quality_matches_scikit_learn():
    rng = np.random.default_rng(1)
    probabilities, labels = rng.dirichlet([1, 2], 300), rng.integers(2, size=300)
    figures = quality(Answers(torch.tensor(probabilities)), torch.tensor(labels))
    assert figures["accuracy"] == pytest.approx(sk.accuracy_score(labels, probabilities.argmax(1)))
    assert figures["nll"] == pytest.approx(sk.log_loss(labels, probabilities))
    assert figures["brier"] == pytest.approx(2 * sk.brier_score_loss(labels, probabilities[:, 1]))
    assert figures["class_auroc"] == pytest.approx(sk.roc_auc_score(labels, probabilities[:, 1]), abs=1e-6)


def test_the_risk_coverage_area_by_hand():
    wrong = torch.tensor([False, True, False, True])
    assert risk_coverage_area(torch.tensor([1, 4, 2, 3]), wrong) == pytest.approx((0 + 0 + 1 / 3 + 2 / 4) / 4)
    assert risk_coverage_area(torch.ones(4), wrong) == pytest.approx(0.5)
