import math

import numpy as np
import pytest
import torch
from scipy.stats import mannwhitneyu

from gpn_dgl import Dirichlet
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.training.metrics import SplitMetrics, auroc, calibration_error


@pytest.mark.parametrize(("positive", "expected"), [([0, 0, 1, 1], 1), ([0, 1, 0, 1], 0.75), ([1, 1, 0, 0], 0)])
def test_auroc_of_scores_20_30_400_5000(positive, expected):
    assert auroc(torch.tensor([20.0, 30, 400, 5000]), torch.tensor(positive).bool()) == expected


def test_auroc_with_ties_is_the_mann_whitney_share():
    rng = np.random.default_rng(0)
    positive = rng.random(500) < 0.3
    scores = -(10.0 ** rng.integers(0, 9, 500)) * np.where(positive, 0.1, 1)
    expected = mannwhitneyu(scores[positive], scores[~positive]).statistic / positive.sum() / (~positive).sum()
    assert auroc(torch.from_numpy(scores), torch.from_numpy(positive)) == pytest.approx(expected, abs=1e-6)
    assert auroc(torch.ones(3), torch.ones(3).bool()) is None


@pytest.mark.parametrize(
    ("confidence", "correct", "expected"),
    [([1.0, 0.95], [0, 1], 0.475), ([1.0, 1.0], [1, 1], 0), ([1.0, 0.55, 0.55], [1, 1, 0], 0.1 / 3)],
)
def test_ece_puts_confidence_one_in_the_top_bin(confidence, correct, expected):
    assert calibration_error(torch.tensor(confidence), torch.tensor(correct)) == pytest.approx(expected, abs=1e-6)


def test_metrics_worked_by_hand_leave_out_the_unseen_class():
    targets = Targets.from_labels(np.array([0, 1, 0, 1, 7]), np.array([1, 1, 3, 3, 3]), 0)
    posterior = Dirichlet(torch.tensor([[9.0, 0], [0, 9], [16, 2], [12, 6], [1, 0]]))
    metrics = SplitMetrics(targets, Role.TEST, None)
    for block in (slice(0, 1), slice(1, 3), slice(3, 5)):
        metrics.add(block, posterior[block])
    assert metrics.result() == pytest.approx(
        {
            "accuracy": 0.5,
            "ece": (0.15 + 0.65) / 2,
            "brier": 0.15**2 + 0.65**2,
            "nll": -(math.log(0.85) + math.log(0.35)) / 2,
            "error_auroc": 1,
            "unseen_auroc": 1,
            "nodes": 2,
            "unseen_nodes": 1,
        },
        abs=1e-6,
    )
