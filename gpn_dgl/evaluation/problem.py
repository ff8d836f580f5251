"""What a method is trained on, the graphs that it is then shown, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.data.features import Features
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.operators import whole_diffusion
from gpn_dgl.ppr.operator import Diffusion
from gpn_dgl.settings import Settings

if TYPE_CHECKING:
    from dgl import DGLGraph


@dataclass(frozen=True, eq=False)
class View:
    """A graph, with what the methods derive from its edges."""

    graph: Graph
    _diffusions: dict[tuple[Any, ...], Diffusion] = field(default_factory=dict, init=False)

    @cached_property
    def dgl(self) -> "DGLGraph":
        return self.graph.to_dgl(with_features=False)

    def diffusion(self, settings: Settings, device: torch.device) -> Diffusion:
        key = tuple(
            getattr(settings, name) for name in ("evening", "operator", "teleport", "epsilon", "top_k", "power_steps")
        )
        if key not in self._diffusions:
            self._diffusions[key] = whole_diffusion(self.graph.topology, settings, device, cached=False)
        return self._diffusions[key]


@dataclass(frozen=True, eq=False)
class Problem:
    """`choices` are the user's settings with this trial's seeds, and `settings` what they come to for this graph."""

    view: View
    targets: Targets
    choices: dict[str, Any]
    settings: Settings
    paper_preset: str
    device: torch.device

    @property
    def graph(self) -> Graph:
        """Without the labels that no method may see."""
        known = np.isin(self.targets.roles, (Role.TRAIN, Role.VALID)) & (self.targets.index >= 0)
        labels, roles = np.where(known, self.view.graph.labels, -1), np.where(known, self.targets.roles, np.int8(0))
        return replace(self.view.graph, labels=labels, roles=roles)

    def labelled(self, role: Role) -> tuple[Tensor, Tensor]:
        """The nodes, and their class positions."""
        nodes = self.targets.seen(role)
        return torch.from_numpy(nodes), torch.from_numpy(self.targets.index[nodes]).long()


@dataclass(frozen=True, eq=False)
class Answers:
    """For some nodes. `doubts` has those of `epistemic` and `epistemic_features` that the method gives."""

    probabilities: Tensor
    doubts: dict[str, Tensor] = field(default_factory=dict)

    @property
    def uncertainties(self) -> dict[str, Tensor]:
        return {"aleatoric": torch.special.entr(self.probabilities).sum(1), **self.doubts}

    def map(self, function: Callable[[Tensor], Tensor]) -> "Answers":
        return Answers(function(self.probabilities), {name: function(doubt) for name, doubt in self.doubts.items()})

    def __getitem__(self, nodes: Any) -> "Answers":
        return self.map(lambda values: values[nodes])

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        doubts = {name: torch.cat([part.doubts[name] for part in parts]) for name in parts[0].doubts}
        return cls(torch.cat([part.probabilities for part in parts]), doubts)


class Predictor(Protocol):
    """A trained method, in two halves, so that an experiment that changes a few rows encodes only those again."""

    @property
    def scaling(self) -> FeatureScaling: ...

    def encode(self, raw: Features, scaled: Features) -> Tensor:
        """A row for each node, from its own features alone."""

    def answer(self, encoded: Tensor, view: View, nodes: Tensor | slice) -> Answers:
        """From all nodes' rows, on the CPU."""


def encoded(predictor: Predictor, view: View) -> Tensor:
    return predictor.encode(view.graph.features, predictor.scaling(view.graph.features))
