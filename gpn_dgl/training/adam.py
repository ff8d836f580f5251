"""Adam through torch's fused function. The class around that function imports torch's compiler, which takes seconds."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam


class Rates(NamedTuple):
    learning: float
    decay: float = 0.0  # coupled
    epsilon: float = 1e-8


class Adam:
    """`moments` is keyed by each parameter's number."""

    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], Rates]]) -> None:
        self._parameters = [(parameter, rates) for parameters, rates in groups for parameter in parameters]
        self.moments: dict[int, dict[str, Tensor]] = {}

    def _begin(self, number: int) -> None:
        parameter = self._parameters[number][0]
        zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        self.moments[number] = {"step": parameter.new_zeros(()), **zeros}

    def restore(self, number: int, moments: dict[str, Tensor]) -> None:
        """Into the parameter's own layout."""
        self._begin(number)
        for name, own in self.moments[number].items():
            own.copy_(moments[name])

    @torch.no_grad()
    def step(self) -> None:
        """Skips parameters without a gradient, decay included. A matrix may be stored by rows or by columns."""
        by_rates: dict[Rates, list[tuple[Tensor, ...]]] = {}
        for number, (parameter, rates) in enumerate(self._parameters):
            if parameter.grad is None:
                continue
            if number not in self.moments:
                self._begin(number)
            means, squares, steps = (self.moments[number][name] for name in ("exp_avg", "exp_avg_sq", "step"))
            tensors = parameter, parameter.grad, means, squares
            # The fused function pairs the gradient's values with the others' by their place in memory.
            flat = tensors if parameter.is_contiguous() else (tensor.T for tensor in tensors)
            by_rates.setdefault(rates, []).append((*flat, steps))
        for rates, members in by_rates.items():
            parameters, grads, all_means, all_squares, all_steps = map(list, zip(*members, strict=True))
            adam(
                *(parameters, grads, all_means, all_squares, [], all_steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rates.learning,
                weight_decay=rates.decay,
                eps=rates.epsilon,
                maximize=False,
            )
