import math

import pytest
import torch

from gpn_dgl.model.counts import clamped_exp


def test_only_a_gradient_back_into_range_passes_the_upper_limit():
    log_counts = torch.tensor([-99.0, -99, 1, 1, 99, 99], requires_grad=True)
    counts = clamped_exp(log_counts)
    counts.backward(torch.tensor([1.0, -1] * 3))
    assert counts.log().tolist() == pytest.approx([-30, -30, 1, 1, 30, 30])
    assert log_counts.grad.tolist() == pytest.approx([0, 0, math.e, -math.e, math.exp(30), 0], abs=0, rel=1e-6)
