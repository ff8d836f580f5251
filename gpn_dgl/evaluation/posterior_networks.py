"""GPN as `train` fits it, and the paper's three ablations."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gpn_dgl.data.features import Features
from gpn_dgl.data.graph import Graph
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.split import Role
from gpn_dgl.evaluation.fitting import fit_by_validation
from gpn_dgl.evaluation.problem import Answers, Problem, View
from gpn_dgl.model.counts import clamped_exp
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.team import Team
from gpn_dgl.settings import Settings
from gpn_dgl.training.jobs import Conduct
from gpn_dgl.training.plan import begun_training
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.state import optimiser_for

_NO_DIFFUSION = {
    "operator": "push",
    "teleport": 1.0,
    "top_k": 1,
}  # unlike power iteration, it encodes only labelled nodes


@dataclass(frozen=True, eq=False)
class PosteriorNetwork:
    model: Trained
    diffuses_logarithms: bool = False

    @property
    def scaling(self) -> FeatureScaling:
        return self.model.scaling

    def encode(self, raw: Features, scaled: Features) -> Tensor:
        inputs, log_weights = self.model.inputs(raw, scaled)
        return self.model.network.feature_counts(inputs, log_weights=log_weights)

    def latent(self, raw: Features) -> Tensor:
        return self.model.network.encoder(self.model.network.inputs(self.scaling(raw))).cpu()

    def posterior(self, encoded: Tensor, view: View, nodes: Tensor | slice) -> Dirichlet:
        diffusion = view.diffusion(self.model.settings, encoded.device)
        diffused = clamped_exp(diffusion(encoded.log())) if self.diffuses_logarithms else diffusion(encoded)
        return self.model.posterior(diffused[nodes], encoded[nodes])

    def answer(self, encoded: Tensor, view: View, nodes: Tensor | slice) -> Answers:
        posterior = self.posterior(encoded, view, nodes)
        doubts = {"epistemic": posterior.epistemic, "epistemic_features": Dirichlet(encoded[nodes]).epistemic}
        return Answers(posterior.probabilities, doubts).map(Tensor.cpu)


def gpn(problem: Problem) -> PosteriorNetwork:
    return _trained(problem, problem.choices)


def paper(problem: Problem) -> PosteriorNetwork:
    return _trained(problem, _paper_choices(problem))


def postnet(problem: Problem) -> PosteriorNetwork:
    return _trained(problem, _paper_choices(problem) | _NO_DIFFUSION)


def diffused_afterwards(postnet: PosteriorNetwork, problem: Problem) -> PosteriorNetwork:
    return PosteriorNetwork(replace(postnet.model, settings=Settings(**_paper_choices(problem))))


def log_diffusion(problem: Problem) -> PosteriorNetwork:
    settings, features = Settings(**_paper_choices(problem)), problem.graph.features
    network = seeded_network(features.shape[1], problem.targets.class_counts, settings).to(problem.device)
    nodes, labels = (part.to(problem.device) for part in problem.labelled(Role.TRAIN))
    scaling = FeatureScaling.fit(settings.scaling, features, problem.targets.seen(Role.TRAIN))
    method = PosteriorNetwork(Trained(network, scaling, problem.targets.classes, settings), diffuses_logarithms=True)
    inputs, optimiser = network.inputs(scaling(features)), optimiser_for(network, settings)

    def posterior(nodes: Tensor | slice = slice(None)) -> Dirichlet:
        return method.posterior(network.feature_counts(inputs), problem.view, nodes)

    def loss(_: int) -> Tensor:
        return posterior(nodes).loss(labels, settings.entropy_weight)

    torch.manual_seed(settings.seed)
    for step in range(settings.warmup_steps):
        network.zero_grad()
        loss(step).backward()
        network.encoder.zero_grad()
        optimiser.step()
    fit_by_validation(network, optimiser_for(network, settings), loss, lambda: posterior().probabilities.log(), problem)
    return method


def paper_scaling(graph: Graph) -> str:
    """The paper's graphs all have word counts. Its scaling would erase any other features."""
    if graph.suggested_scaling != "row":
        return "standard"
    return "row" if graph.schema.scaling else "binary-row"


def _paper_choices(problem: Problem) -> dict[str, Any]:
    shared = {name: getattr(problem.settings, name) for name in ("seed", "split_seed", "epochs", "patience", "memory")}
    return {"preset": problem.paper_preset, "scaling": paper_scaling(problem.view.graph), **shared}


def _trained(problem: Problem, choices: dict[str, Any]) -> PosteriorNetwork:
    team = Team(Group(problem.device), 1, 1)
    with tempfile.TemporaryDirectory(prefix="gpn-dgl-trial-") as folder, ExitStack() as held:
        run = RunFolder(folder)
        job = begun_training(problem.graph, choices, team, run, False, Conduct(), held)
        assert job, "a new folder holds no finished run"
        team.run(job)
        model = Trained.read(run.model)
    model.network.to(problem.device)
    return PosteriorNetwork(model)
