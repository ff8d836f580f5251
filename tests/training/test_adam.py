import torch

from gpn_dgl.training.adam import Adam, Rates


def test_takes_the_steps_of_torchs_adam_and_skips_parameters_without_a_gradient():
    ours, theirs = ([torch.linspace(-1, 2, size, requires_grad=True) for size in (3, 4, 5)] for _ in range(2))
    optimisers = (
        Adam([(ours[:2], Rates(0.1, 0.5)), (ours[2:], Rates(0.02, epsilon=0.1))]),
        torch.optim.Adam(
            [{"params": theirs[:2], "weight_decay": 0.5}, {"params": theirs[2:], "lr": 0.02, "eps": 0.1}], 0.1
        ),
    )
    for step in range(6):
        for parameters, optimiser in zip((ours, theirs), optimisers, strict=True):
            for number, parameter in enumerate(parameters):
                parameter.grad = None if step == number else (step * parameter.detach()).cos()
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_a_matrix_that_is_stored_by_columns_steps_and_resumes_like_any_other():
    torch.manual_seed(0)
    start, grads = torch.randn(5, 37), torch.randn(4, 5, 37)
    ours, theirs = start.T.contiguous().T.requires_grad_(), start.clone().requires_grad_()
    reference, moments = torch.optim.Adam([theirs], lr=0.1, weight_decay=0.5), {}
    for grad in grads:
        resumed = Adam([([ours], Rates(0.1, 0.5))])
        if moments:
            resumed.restore(0, moments)
        ours.grad, theirs.grad = torch.empty_like(ours).copy_(grad), grad
        resumed.step()
        reference.step()
        moments = {name: moment.contiguous() for name, moment in resumed.moments[0].items()}  # as a file has them
    torch.testing.assert_close(ours, theirs)
