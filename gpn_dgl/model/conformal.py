"""Split conformal prediction sets: a node's set is the classes whose probability reaches their threshold."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gpn_dgl.errors import GpnError

REPORTED_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Conformal:
    """The probability that each held-out node got for its true class, and that class's position.

    >>> Conformal(torch.tensor([0.75, 0.25, 0.5]), torch.tensor([0, 0, 1])).threshold(coverage=0.5)
    0.5
    """

    probabilities: Tensor = field(default_factory=lambda: torch.empty(0))
    labels: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))

    def threshold(self, coverage: float = REPORTED_COVERAGE) -> float | None:
        """None if there are too few nodes for that coverage."""
        return _threshold(self.probabilities, coverage)

    def thresholds(self, coverage: float, classes: int, per_class: bool) -> list[float]:
        """With `per_class`, each class has that coverage, and one with too few nodes is in every set."""
        if (for_all := self.threshold(coverage)) is None:
            raise GpnError(
                f"a coverage of {coverage:g} needs {nodes_for(coverage):,} held-out "
                f"validation nodes, and this run has {len(self.labels):,}; train with a larger --holdout or more labels"
            )
        if not per_class:
            return [for_all] * classes
        return [_threshold(self.probabilities[self.labels == label], coverage) or 0.0 for label in range(classes)]


def nodes_for(coverage: float) -> int:
    """The fewest held-out nodes that give a threshold."""
    return math.ceil(round(coverage / (1 - coverage), 6))


def _threshold(probabilities: Tensor, coverage: float) -> float | None:
    rank = max(1, math.ceil(round(coverage * (len(probabilities) + 1), 6)))  # 0.55 x 100 is just above 55
    return float(probabilities.sort(descending=True).values[rank - 1]) if rank <= len(probabilities) else None
