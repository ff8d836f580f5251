"""Adam through torch's fused function. The class around that function imports torch's compiler, which takes seconds."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """`groups` are parameters with their coupled weight decay. `moments` is keyed by each parameter's number."""

    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], float]], learning_rate: float) -> None:
        self._parameters = [(parameter, decay) for parameters, decay in groups for parameter in parameters]
        self._learning_rate = learning_rate
        self.moments: dict[int, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self) -> None:
        """Skips parameters without a gradient, decay included."""
        by_decay: dict[float, list[tuple[Tensor, ...]]] = {}
        for number, (parameter, decay) in enumerate(self._parameters):
            if parameter.grad is None:
                continue
            if number not in self.moments:
                zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.moments[number] = {"step": parameter.new_zeros(()), **zeros}
            moments = (self.moments[number][name] for name in ("exp_avg", "exp_avg_sq", "step"))
            by_decay.setdefault(decay, []).append((parameter, parameter.grad, *moments))
        for decay, members in by_decay.items():
            parameters, grads, means, squares, steps = map(list, zip(*members, strict=True))
            adam(
                *(parameters, grads, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._learning_rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
