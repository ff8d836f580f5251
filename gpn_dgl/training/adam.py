"""Adam through torch's fused function. The class around that function imports torch's compiler, which takes seconds."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """`groups` are parameters with their learning rate and their coupled weight decay.

    `moments` is keyed by each parameter's number.
    """

    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], float, float]]) -> None:
        self._parameters = [
            (parameter, (rate, decay)) for parameters, rate, decay in groups for parameter in parameters
        ]
        self.moments: dict[int, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self) -> None:
        """Skips parameters without a gradient, decay included."""
        by_group: dict[tuple[float, float], list[tuple[Tensor, ...]]] = {}
        for number, (parameter, group) in enumerate(self._parameters):
            if parameter.grad is None:
                continue
            if number not in self.moments:
                zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.moments[number] = {"step": parameter.new_zeros(()), **zeros}
            moments = (self.moments[number][name] for name in ("exp_avg", "exp_avg_sq", "step"))
            by_group.setdefault(group, []).append((parameter, parameter.grad, *moments))
        for (rate, decay), members in by_group.items():
            parameters, grads, means, squares, steps = map(list, zip(*members, strict=True))
            adam(
                *(parameters, grads, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
