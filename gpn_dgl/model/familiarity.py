"""How much a node's feature row counts as evidence, judged before the encoder sees it.

The encoder learns to tell the known classes apart, and drops whatever else a row holds. Two things are lost that way:
whether the row is more like a known class than like the graph at large, and whether it has a usual form at all.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpn_dgl.data.features import Features
from gpn_dgl.data.row_norms import RowNorms
from gpn_dgl.model.encoder import Inputs

_MOST_LOG_WEIGHT = 0.25  # more finds no more unseen classes, and costs accuracy
_FENCED_OUT = 0.01  # of the rows, at each end of each measure
# For each measure of form. Rows ten times as large may only be longer texts, and scale to the same input.
_LEAST_SLACK = torch.tensor([3.0, 0.25, 0.1, 0.02])
_SLACK_SHARE = 0.25  # of the way from a fence to the median
_USUAL_EMPTY_SHARE = 0.1
_SILENCE = 100.0


class Measures(NamedTuple):
    """Of some rows. `affinity` is the cosine to the nearest class's mean direction, less that to the graph's.

    `form` has four columns: the logarithms of the raw row's size, of the scaled row's length and of its size over its
    length, and its correlation with the graph's mean direction.
    """

    affinity: Tensor
    form: Tensor

    @classmethod
    def of(cls, raw: Features, scaled: Features, inputs: Inputs, directions: Tensor) -> "Measures":
        norms = np.stack([RowNorms.of(raw).size, *RowNorms.of(scaled)])
        raw_size, size, length = torch.from_numpy(norms).to(inputs.device)
        length = length.clamp(min=1e-30)
        cosines = (inputs @ directions.to(inputs.device)) / length.float()[:, None]
        to_graph, to_pattern, to_ones = cosines[:, -3:].T
        correlation = to_pattern / (1 - to_ones.square()).clamp(min=1e-4).sqrt()
        logarithms = torch.stack([raw_size, length, (size / length).clamp(min=1)], 1).log().float()
        return cls(cosines[:, :-3].amax(1) - to_graph, torch.cat([logarithms, correlation[:, None]], 1))

    @property
    def is_empty(self) -> Tensor:
        return self.form[:, 0] == -math.inf


def mean_directions(class_sums: Tensor, graph_sum: Tensor) -> Tensor:
    """From sums of rows of length 1, the unit columns that `Measures` compares rows with."""
    others = torch.stack([graph_sum, graph_sum - graph_sum.mean(), torch.ones_like(graph_sum)], 1)
    return normalize(torch.cat([class_sums, others], 1), dim=0).float()


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Frozen with the model, so that a node's weight depends on its own row alone."""

    directions: Tensor
    affinity_scale: Tensor  # mean and standard deviation
    fences: Tensor  # lower and upper, for each measure of form
    slack: Tensor  # the distance past each fence at which a weight falls by e
    empty_log_weight: Tensor

    @classmethod
    def fit(cls, directions: Tensor, sample: Measures, training: Measures, labels: Tensor) -> "Familiarity":
        """Whatever is usual in the `sample` of all nodes, or among any one class's training nodes, is not odd."""
        form = sample.form[~sample.is_empty] if not sample.is_empty.all() else torch.zeros(1, len(_LEAST_SLACK))
        fences = form.quantile(torch.tensor([_FENCED_OUT, 1 - _FENCED_OUT]), 0)
        empty_is_usual = sample.is_empty.float().mean() >= _USUAL_EMPTY_SHARE
        for label in labels.unique():
            members = labels == label
            empty_is_usual |= training.is_empty[members].float().mean() > 0.5
            if len(rows := training.form[members & ~training.is_empty]):
                low, high = rows.quantile(torch.tensor([0.25, 0.75]), 0, interpolation="nearest")
                fences = torch.stack([fences[0].minimum(low), fences[1].maximum(high)])
        slack = (_SLACK_SHARE * (fences - form.quantile(0.5, 0)).abs()).maximum(_LEAST_SLACK)
        fences[1, -1] = 1  # no row is too typical
        deviation, mean = torch.std_mean(sample.affinity, correction=0)
        scale = torch.stack([mean, deviation.clamp(min=1e-3)])
        return cls(directions, scale, fences, slack, torch.tensor(0.0 if empty_is_usual else -_SILENCE))

    def log_weights(self, raw: Features, scaled: Features, inputs: Inputs) -> Tensor:
        measures = Measures.of(raw, scaled, inputs, self.directions)
        (mean, deviation), (low, high), (low_slack, high_slack), when_empty = (
            part.to(inputs.device) for part in (self.affinity_scale, self.fences, self.slack, self.empty_log_weight)
        )
        excess = ((low - measures.form) / low_slack).maximum((measures.form - high) / high_slack).clamp(min=0)
        by_form = torch.where(measures.is_empty, when_empty, -excess.square().square().sum(1).clamp(max=_SILENCE))
        return _MOST_LOG_WEIGHT * torch.tanh((measures.affinity - mean) / (2 * deviation)) + by_form
