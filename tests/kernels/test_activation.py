import pytest
import torch

from gpn_dgl.kernels import activation_cpu
from gpn_dgl.kernels.activation import relu_dropout_


def mask(ids, key, rate=0.3, width=300, device="cpu"):
    ids = torch.as_tensor(ids, dtype=torch.int32, device=device)
    return relu_dropout_(torch.ones(len(ids), width, device=device), ids, key, rate).cpu()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_is_relu_times_the_mask_in_value_and_gradient(device, dtype):
    x = torch.randn(19, 37, generator=torch.Generator().manual_seed(0)).to(device, dtype).requires_grad_()
    out = relu_dropout_(x.clone(), torch.arange(19, dtype=torch.int32, device=device), 5, 0.3)
    expected = x.relu() * mask(range(19), 5, width=37, device=device).to(x)
    assert torch.equal(out, expected)
    assert torch.equal(*(torch.autograd.grad(y, x, x.detach())[0] for y in (out, expected)))


def test_drops_the_asked_share_independently():
    first, second = mask(range(2000), 1), mask(range(2000), 2)
    assert first.mean() == pytest.approx(0.7, abs=0.003)
    for left, right in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert (left * right).mean() == pytest.approx(0.49, abs=0.003)
    assert mask(range(10), 1, rate=0).all()


def test_the_mask_follows_the_node_and_not_its_row():
    assert torch.equal(mask([7, 2**31 - 1], 9), mask([2**31 - 1, 3, 7], 9)[[2, 0]])


def test_both_kernels_draw_the_same_mask(triton_device):
    ids, expected = torch.tensor([0, 1, 77, 2**31 - 1], dtype=torch.int32), torch.ones(4, 300)
    activation_cpu.relu_dropout(expected, ids, 2**31 - 1, int(0.3 * 2**31))
    assert torch.equal(mask(ids, 2**31 - 1, device=triton_device), expected)
