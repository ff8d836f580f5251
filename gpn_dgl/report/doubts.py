"""Why an answer is in doubt."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.tables import read_table

CAUSES = {
    "conflict": "its evidence is divided among classes",
    "odd features": "its own features are unlike those that the model learned from",
    "odd neighbours": "the nodes around it supply little evidence",
    "isolation": "it has no edges, so nothing backs up its own features",
}
COLUMNS = ["node_id", "prediction", "confidence", "aleatoric", "evidence", "epistemic_features"]
_AGREEMENT = 0.7  # the leading class's share of the pseudo-counts, under which they conflict
_LOW_SHARE, _LOW_AGAINST_MEDIAN = 0.05, 0.9
_SAMPLE_NODES = 1 << 17


@dataclass(frozen=True, eq=False)
class Usual:
    """The pseudo-counts of the training graph's nodes, sorted: with their neighbours' and without."""

    classes: int
    counts: np.ndarray
    own_counts: np.ndarray

    @classmethod
    def of(cls, predictions: pa.Table, classes: int) -> "Usual":
        step = max(1, len(predictions) // _SAMPLE_NODES)
        return cls(classes, *(np.sort(counts[::step]) for counts in pseudo_counts(predictions, classes)))

    @classmethod
    def of_run(cls, run: RunFolder, classes: int) -> "Usual":
        return cls.of(pa.concat_tables(read_table(run.predictions, ["evidence", "epistemic_features"])), classes)

    def causes(self, predictions: pa.Table, is_isolated: np.ndarray) -> dict[str, np.ndarray]:
        """For each of `CAUSES`, which of the nodes have it."""
        counts, own_counts = pseudo_counts(predictions, self.classes)
        leading = predictions["confidence"].to_numpy() * (counts + self.classes) - 1
        is_odd = self._is_low(own_counts, self.own_counts)
        return {
            "conflict": (counts >= self.classes) & (leading < _AGREEMENT * counts),
            "odd features": is_odd,
            "odd neighbours": self._is_low(counts, self.counts) & ~is_odd & ~is_isolated,
            "isolation": is_isolated,
        }

    def _is_low(self, counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Rare and clearly under the median, or less than the prior gives."""
        rare, median = np.quantile(usual, [_LOW_SHARE, 0.5])
        return (counts <= min(rare, _LOW_AGAINST_MEDIAN * median)) | (counts < self.classes)


def pseudo_counts(predictions: pa.Table, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's, and those from its own features."""
    return predictions["evidence"].to_numpy() - classes, -predictions["epistemic_features"].to_numpy() - classes
