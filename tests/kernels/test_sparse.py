import pytest
import scipy.sparse as sp
import torch

from gpn_dgl.kernels.sparse import SparseMatrix


@pytest.mark.parametrize(("rows", "columns", "density"), [(13, 7, 0.3), (40, 9, 0.02), (4, 5, 0), (0, 3, 0), (3, 0, 0)])
@pytest.mark.parametrize("width", [1, 40, 64, 100, 131])
def test_matches_the_dense_product_and_its_gradient(device, rows, columns, density, width):
    matrix = sp.random(rows, columns, density, "csr", random_state=0)
    x = torch.linspace(-1, 1, columns * width, device=device).view(columns, width).requires_grad_()
    ours, expected = SparseMatrix(matrix, device) @ x, torch.from_numpy(matrix.toarray()).to(x) @ x
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, expected)))


def test_scales_apply_to_the_product_and_to_the_gradient(device):
    torch.manual_seed(0)
    matrix, scales = sp.random(9, 14, 0.3, "csr", random_state=0), torch.rand(14)
    dense, weights = torch.randn(5, 14, requires_grad=True), torch.randn(9, 5)
    ours = SparseMatrix(matrix, device).times(dense.to(device).T, scales.to(device)).cpu()
    expected = torch.from_numpy(matrix.toarray()).float() @ (dense * scales).T
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, dense, weights) for each in (ours, expected)))
