import math

import pytest
import torch

from gpn_dgl.kernels.flow import flow_log_density
from tests import truth


def random_inputs(nodes, classes, width, layers):
    generator = torch.Generator().manual_seed(nodes + width)
    z, centre = (torch.randn(shape, generator=generator) for shape in [(nodes, width), (layers, classes, width)])
    a, a_plus_b = 0.1 + 2 * torch.rand(2, layers, classes, generator=generator)
    return [z, centre / width**0.5, a, a_plus_b]


def value_and_gradients(function, inputs, weights):
    inputs = [tensor.to(weights).requires_grad_() for tensor in inputs]
    value = function(*inputs)
    return [tensor.detach().cpu().double() for tensor in (value, *torch.autograd.grad(value, inputs, weights))]


def assert_matches_float64(inputs, device):
    weights = torch.randn(len(inputs[0]), inputs[1].shape[1], generator=torch.Generator().manual_seed(1))
    expected = value_and_gradients(truth.flow_log_density, inputs, weights.double())
    for ours, theirs in zip(value_and_gradients(flow_log_density, inputs, weights.to(device)), expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5 * float(theirs.abs().max()))


@pytest.mark.parametrize(
    ("nodes", "classes", "width", "layers"),
    [(1, 1, 1, 1), (65, 3, 2, 4), (37, 7, 10, 10), (513, 2, 17, 3), (5, 2, 129, 6), (3, 2, 5, 33), (1100, 1, 3, 2)],
)
def test_matches_float64_autograd(device, nodes, classes, width, layers):
    assert_matches_float64(random_inputs(nodes, classes, width, layers), device)


def test_a_point_on_a_centre_has_the_gradient_that_autograd_gives(device):
    inputs = random_inputs(4, 2, 3, 2)
    inputs[0][0] = inputs[1][0, 0]
    assert_matches_float64(inputs, device)


def test_a_deep_contraction_does_not_underflow(device):
    _, centre, a, _ = random_inputs(1, 1, 2, 40)
    inputs = [torch.ones(1, 2), 0 * centre, 50 + a, 0.01 * a]
    expected = truth.flow_log_density(*(tensor.double() for tensor in inputs))
    assert expected < math.log(1e-90)
    assert flow_log_density(*(tensor.to(device) for tensor in inputs)).item() == pytest.approx(expected.item(), 1e-5)


def test_the_density_integrates_to_one():
    _, *flow = random_inputs(1, 3, 2, 5)
    axis = torch.linspace(-25, 25, 1001)
    mass = flow_log_density(torch.cartesian_prod(axis, axis), *flow).double().exp().sum(0) * 0.05**2
    torch.testing.assert_close(mass, torch.ones(3).double(), atol=2e-3, rtol=0)


def test_far_points_have_no_density_and_nan_stays_nan(device):
    _, *flow = random_inputs(1, 2, 4, 10)
    z = torch.tensor([1e10, 1e30, math.inf, math.nan])[:, None].expand(4, 4)
    density = flow_log_density(*(tensor.to(device) for tensor in (z, *flow)))
    assert (density[:3] < -1e19).all()
    assert density[3].isnan().all()


def test_no_nodes_give_zero_gradients(device):
    value, *gradients = value_and_gradients(
        flow_log_density, random_inputs(0, 2, 3, 4), torch.ones(0, 2, device=device)
    )
    assert value.shape == (0, 2)
    assert not any(gradient.any() for gradient in gradients)
