import numpy as np
import pytest
import scipy.sparse as sp
import torch

import gpn_dgl
from gpn_dgl import GPN, GpnError, Settings
from gpn_dgl.model.encoder import Encoder, Noise
from tests import truth
from tests.support import arrays, graph_of


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("hidden", [(), (9,), (12, 7)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_counts_and_gradients_match_float64(device, hidden, form):
    variant, sharpness = ("calibrated", 1 + len(hidden)) if len(hidden) != 1 else ("original", 1)
    settings = Settings(variant=variant, sharpness=sharpness, hidden=hidden, latent=5, flow_layers=3)
    network = GPN(6, [3, 1, 2], settings).to(device).eval()
    torch.nn.init.uniform_(network.flows.raw_b)
    x, weights = torch.randn(11, 6), truth.in_float64(network)
    ours, expected = (
        network.feature_counts(network.inputs(form(x.numpy()))),
        truth.feature_counts(weights, x.double(), sharpness),
    )
    torch.testing.assert_close(ours.cpu().double(), expected, rtol=1e-4, atol=0)
    ours.log().sum().backward()
    expected.log().sum().backward()
    for name, parameter in network.named_parameters():
        torch.testing.assert_close(parameter.grad.cpu().double(), weights[name].grad, rtol=1e-3, atol=1e-4)


def test_the_per_class_budget_multiplies_the_counts():
    plain, scaled = (
        GPN(4, [1, 1, 1], Settings(preset="paper", budget=budget)).eval() for budget in ("latent", "per-class")
    )
    scaled.load_state_dict(plain.state_dict())
    x = torch.randn(5, 4)
    torch.testing.assert_close(scaled.feature_counts(x), 3 * plain.feature_counts(x), rtol=1e-5, atol=0)


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    encoder, x = Encoder([4, 16, 2], 0.5), torch.randn(1, 4).expand(20_000, 4)
    torch.manual_seed(1)
    first, second = encoder(x), encoder(x)
    torch.manual_seed(1)
    assert torch.equal(encoder(x), first)
    assert not torch.equal(first, second)
    torch.testing.assert_close(first.mean(0), encoder.eval()(x[:1])[0], atol=0.02, rtol=0)


def test_input_dropout_drops_whole_columns_and_keeps_the_mean():
    encoder, x, ids = Encoder([2000, 1], 0.0, input_dropout=0.25), torch.eye(2000), torch.arange(2000).int()
    torch.nn.init.ones_(encoder.layers[0].weight)
    torch.nn.init.zeros_(encoder.layers[0].bias)
    first, again, other = (encoder(x, Noise(ids + shift, key)) for shift, key in [(0, 1), (5, 1), (0, -2)])
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert [(first == 0).float().mean().item(), first.mean().item()] == pytest.approx([0.25, 1], abs=0.04)
    assert (encoder.eval()(x) == 1).all()


def test_a_nodes_dropout_does_not_depend_on_its_block():
    encoder, x, ids = Encoder([4, 16, 16, 2], 0.5), torch.randn(5000, 4), torch.arange(5000, dtype=torch.int32)
    torch.testing.assert_close(encoder(x, Noise(ids, 3))[4500:], encoder(x[4500:], Noise(ids[4500:], 3)))


def test_your_own_loop_learns():
    content = arrays()
    x, y, train = torch.from_numpy(content["x"]), torch.from_numpy(content["y"]), content["train_idx"]
    network, diffuse = GPN(8, y[train].bincount()), gpn_dgl.diffusion(graph_of(content))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        network(x, diffuse)[train].loss(y[train]).backward()
        optimiser.step()
    assert (network.eval()(x, diffuse).probabilities.argmax(1) == y)[content["test_idx"]].float().mean() > 0.85


def test_a_class_without_nodes_is_refused():
    with pytest.raises(GpnError, match="positive number for each class"):
        GPN(4, [3, 0, 1])


def test_integer_features_count_as_numbers():
    network, x = GPN(3, [1, 1]).eval(), torch.tensor([[1, 0, 2], [0, 3, 0]])
    assert torch.equal(network(x).counts, network(x.float()).counts)
