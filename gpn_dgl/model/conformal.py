"""Split conformal prediction sets (Sadinle, Lei and Wasserman 2019)."""

import math
from dataclasses import dataclass

from torch import Tensor

from gpn_dgl.errors import GpnError

REPORTED_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Conformal:
    """`held_out` is the probability that each held-out node got for its true class.

    A node's set is the classes whose probability reaches the threshold.

    >>> import torch
    >>> Conformal(torch.tensor([0.75, 0.25, 0.5])).threshold(coverage=0.5)
    0.5
    """

    held_out: Tensor

    def allows(self, coverage: float) -> bool:
        return self._rank(coverage) <= len(self.held_out)

    def threshold(self, coverage: float) -> float:
        if not self.allows(coverage):
            raise GpnError(
                f"a coverage of {coverage:g} needs {math.ceil(round(coverage / (1 - coverage), 6)):,} held-out nodes, "
                f"and this run has {len(self.held_out):,}; train with more validation nodes or a larger holdout"
            )
        return float(self.held_out.sort(descending=True).values[self._rank(coverage) - 1])

    def _rank(self, coverage: float) -> int:
        return max(1, math.ceil(round(coverage * (len(self.held_out) + 1), 6)))  # 0.55 x 100 is just above 55
