"""The loop that trains the methods which `train` cannot."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from gpn_dgl.data.split import Role
from gpn_dgl.evaluation.problem import Problem
from gpn_dgl.training.adam import Adam
from gpn_dgl.training.state import LEAST_GAIN

_VALIDATE_EVERY = 5  # epochs, of which these methods take hundreds


def fit_by_validation(
    network: nn.Module,
    optimiser: Adam,
    loss: Callable[[int], Tensor],
    log_probabilities: Callable[[], Tensor],
    problem: Problem,
) -> None:
    """Full batches, until the validation NLL stops falling. `loss` takes the epoch's number."""
    nodes, labels = problem.labelled(Role.VALID)
    best_nll, best_epoch, best = math.inf, 0, network.state_dict()
    for epoch in range(problem.settings.epochs):
        network.train().zero_grad()
        loss(epoch).backward()
        optimiser.step()
        if (problem.settings.epochs - 1 - epoch) % _VALIDATE_EVERY:
            continue
        network.eval()
        with torch.no_grad():
            nll = float(nll_loss(log_probabilities()[nodes].cpu(), labels))
        if nll < (1 - LEAST_GAIN) * best_nll:
            best_nll, best_epoch, best = nll, epoch, {name: part.clone() for name, part in network.state_dict().items()}
        elif epoch - best_epoch >= problem.settings.patience:
            break
    network.eval().load_state_dict(best)
