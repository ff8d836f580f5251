import math

import mpmath
import numpy as np
import pytest
import torch

from gpn_dgl import Dirichlet
from tests import truth


def exact_entropy(*alpha):
    total = sum(alpha)
    parts = sum(mpmath.loggamma(a) - (a - 1) * mpmath.digamma(a) for a in alpha)
    return parts - mpmath.loggamma(total) + (total - len(alpha)) * mpmath.digamma(total)


def exact_gradient(alpha):
    shared = (sum(alpha) - len(alpha)) * mpmath.psi(1, sum(alpha))
    return [float(shared - (a - 1) * mpmath.psi(1, a)) for a in alpha]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-10)])
def test_entropy_and_its_gradient_match_mpmath_from_1_to_1e13(dtype, tolerance):
    rng = np.random.default_rng(0)
    corners = [[1, 1, 1], [1e9, 2, 3], [1e13, 1, 1], [1e13, 1e13, 1e13], [9998, 1, 1], [1.001, 1.5, 2]]
    alphas = np.vstack([corners, 10 ** rng.uniform(0, 13, (40, 3)), 10 ** rng.uniform(0, 2, (40, 3))])
    counts = torch.tensor(alphas - 1, dtype=dtype, requires_grad=True)
    entropy = Dirichlet(counts).entropy()
    entropy.sum().backward()
    with mpmath.workdps(50):
        for row, value, gradient in zip(counts.tolist(), entropy.tolist(), counts.grad.numpy(), strict=True):
            alpha = [1 + mpmath.mpf(count) for count in row]
            assert value == pytest.approx(float(exact_entropy(*alpha)), rel=tolerance, abs=tolerance)
            in_log_alpha = np.array(alpha, float)  # the scale on which the model moves
            np.testing.assert_allclose(
                gradient * in_log_alpha, exact_gradient(alpha) * in_log_alpha, atol=20 * tolerance
            )


def test_the_flat_dirichlet_has_the_entropy_of_the_simplex():
    assert Dirichlet(torch.zeros(1, 172)).entropy().item() == pytest.approx(-math.lgamma(172), rel=1e-6)


def test_the_loss_matches_float64_autograd():
    counts = (50 * torch.rand(9, 4, generator=torch.Generator().manual_seed(0))).requires_grad_()
    labels = torch.arange(9) % 4
    ours, expected = Dirichlet(counts).loss(labels, 0.3), truth.loss(1 + counts.double(), labels, 0.3)
    assert ours.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(*(torch.autograd.grad(value, counts) for value in (ours, expected)))


def test_uncertainties_tell_conflict_from_ignorance():
    posterior = Dirichlet(torch.tensor([[999.0, 999.0], [1998.0, 0.0], [1e-9, 0.0], [1e-12, 0.0]]))
    assert posterior.aleatoric.tolist() == pytest.approx([math.log(2), 0.0043, math.log(2), math.log(2)], abs=1e-4)
    assert posterior.epistemic[0] == posterior.epistemic[1] == -2000
    assert posterior.epistemic[2] < posterior.epistemic[3]


def test_labels_for_other_nodes_are_refused():
    with pytest.raises(ValueError, match="one label for each of 3 nodes"):
        Dirichlet(torch.ones(3, 2)).loss(torch.zeros(2, dtype=torch.long))
