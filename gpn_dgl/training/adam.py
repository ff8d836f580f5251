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

    @torch.no_grad()
    def step(self) -> None:
        """Skips parameters without a gradient, decay included."""
        by_rates: dict[Rates, list[tuple[Tensor, ...]]] = {}
        for number, (parameter, rates) in enumerate(self._parameters):
            if parameter.grad is None:
                continue
            if number not in self.moments:
                zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.moments[number] = {"step": parameter.new_zeros(()), **zeros}
            moments = (self.moments[number][name] for name in ("exp_avg", "exp_avg_sq", "step"))
            by_rates.setdefault(rates, []).append((parameter, parameter.grad, *moments))
        for rates, members in by_rates.items():
            parameters, grads, means, squares, steps = map(list, zip(*members, strict=True))
            adam(
                *(parameters, grads, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rates.learning,
                weight_decay=rates.decay,
                eps=rates.epsilon,
                maximize=False,
            )
