"""One split and one seed: its problems, and the shifts that all methods then face alike."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpn_dgl.data.split import Role, drawn_split
from gpn_dgl.data.targets import Targets
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.methods import Methods
from gpn_dgl.evaluation.problem import Problem, View
from gpn_dgl.evaluation.shifts import EDGE_SHIFTS, NOISES, noise_rows, shifted
from gpn_dgl.evaluation.study import Study
from gpn_dgl.settings import Extent, Settings

NOISE_SHARES = (0.1, 0.2, 0.3, 0.5)
EDGE_SHARES = (0.1, 0.25, 0.5, 0.75)
_SINGLE_NODES = 100
_PAPERS_LEFT_OUT = {3: 1, 5: 2, 6: 2, 7: 3, 8: 3, 10: 5, 15: 4, 40: 15}  # by the number of classes
_SEED_STRIDE = 1_000_000


@dataclass(frozen=True, eq=False)
class Trial:
    view: View
    study: Study
    choices: dict[str, Any]
    split: int
    seed: int
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @cached_property
    def clean(self) -> Methods:
        graph = self.view.graph
        roles = drawn_split(graph.labels, self.split, graph.schema.train_share) if graph.roles is None else graph.roles
        return Methods(self._problem(roles))

    @property
    def left_out_classes(self) -> np.ndarray:
        """Those with the highest labels. With two classes there are none."""
        classes = self.clean.problem.targets.classes
        count = self.study.left_out or _PAPERS_LEFT_OUT.get(len(classes), len(classes) // 3)
        if len(classes) - count < 2:
            raise GpnError(f"cannot leave out {count} of the {len(classes)} classes: at least two must remain")
        return classes[len(classes) - count :]

    @cached_property
    def without_classes(self) -> Methods:
        roles = self.clean.problem.targets.roles
        unlabelled = np.isin(self.view.graph.labels, self.left_out_classes) & (roles != Role.TEST)
        return Methods(self._problem(np.where(unlabelled, np.int8(Role.NONE), roles)))

    @cached_property
    def noisy_nodes(self) -> np.ndarray:
        """Each share takes the first of them."""
        nodes = self.view.graph.topology.nodes
        return self._rng(0).permutation(nodes)[: round(max(NOISE_SHARES) * nodes)]

    @cached_property
    def single_nodes(self) -> np.ndarray:
        return self._rng(1).permutation(self.clean.problem.targets.seen(Role.TEST))[:_SINGLE_NODES]

    @cached_property
    def noise(self) -> dict[str, np.ndarray]:
        shape = max(len(self.noisy_nodes), len(self.single_nodes)), self.view.graph.features.shape[1]
        return {kind: noise_rows(kind, *shape, self._rng(2)) for kind in NOISES}

    @cached_property
    def shifted_views(self) -> dict[tuple[str, float], View]:
        graph = self.view.graph
        return {
            (kind, share): View(
                replace(graph, topology=shifted(graph.topology, graph.labels, kind, share, self._rng(3)))
            )
            for kind in EDGE_SHIFTS
            for share in EDGE_SHARES
        }

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([1 + purpose, self.split, self.seed, 1])

    def _problem(self, roles: np.ndarray) -> Problem:
        graph = self.view.graph
        targets = Targets.from_labels(graph.labels, roles, self.split, graph.schema)
        for role in (Role.VALID, Role.TEST):
            if not len(targets.seen(role)):
                raise GpnError(f"evaluate needs {role.word} nodes of the classes that it trains on, and there are none")
        choices = self.choices | {"seed": self.split + _SEED_STRIDE * self.seed, "split_seed": self.split}
        extent = Extent(graph.topology.nodes, targets.class_counts.sum(), graph.features.shape[1], len(targets.classes))
        return Problem(
            self.view, targets, choices, Settings.for_graph(extent, choices), self.study.paper_preset, self.device
        )
