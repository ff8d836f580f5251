import pytest
import torch

from gpn_dgl.kernels import affine


def value_and_gradients(function, dtype, rows):
    generator = torch.Generator().manual_seed(0)
    shapes = [(rows, 37), (19, 37), (19,), (rows, 19)]
    x, weight, bias, grad = (torch.randn(shape, generator=generator).bfloat16() for shape in shapes)
    parameters = (tensor.to(torch.promote_types(dtype, torch.float32)) for tensor in (weight, bias))
    inputs = [tensor.requires_grad_() for tensor in (x.to(dtype), *parameters)]
    value = function(*inputs).relu_()  # in place, as the encoder does
    assert value.dtype == dtype
    return [tensor.double() for tensor in (value, *torch.autograd.grad(value, inputs, grad.to(dtype)))]


@pytest.mark.parametrize("convolutions", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("rows", [16, 160, 161])
def test_every_route_matches_float64(monkeypatch, convolutions, dtype, tolerance, rows):
    monkeypatch.setattr(affine, "_CONVOLUTIONS_ARE_FASTER", convolutions)
    monkeypatch.setattr(affine, "_LEAST_PRODUCTS", 0)
    expected = value_and_gradients(lambda x, weight, bias: x @ weight.T + bias, torch.float64, rows)
    for ours, theirs in zip(value_and_gradients(affine.affine, dtype, rows), expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())
