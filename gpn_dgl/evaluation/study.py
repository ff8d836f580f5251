"""What `evaluate` is asked to do. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from os import PathLike
from typing import Any

from gpn_dgl.config_file import layered_choices
from gpn_dgl.errors import GpnError
from gpn_dgl.rules import between, checked_by, one_of, option, some_of
from gpn_dgl.settings import FIELDS, SEEDS

PAPER_METHODS = ("paper", "postnet", "postnet-diffused", "log-diffusion")
METHODS = (
    *("gpn", *PAPER_METHODS),
    *("appnp", "mlp", "gcn", "gcn-dropout", "gcn-ensemble", "gcn-energy", "gnnsafe"),
    *("kernel-dirichlet", "gkde-gcn", "label-propagation"),
)
EXPERIMENTS = ("clean", "left-out", "noise", "edges")
SETTINGS = [name for name in FIELDS if name not in SEEDS]
MOST_SPLITS = 1000


@dataclass(frozen=True)
class Study:
    splits: int = option(10, between(1, MOST_SPLITS), "study", "how many; data with a split of its own keeps it in all")
    first_split: int = option(0, between(0, 999_999), "study", "the split seed of the first")
    seeds: int = option(1, between(1, 100), "study", "how many models to train on each split")
    methods: tuple[str, ...] = option(
        METHODS, some_of(*METHODS), "study", "gpn is the model that the settings describe"
    )
    experiments: tuple[str, ...] = option(EXPERIMENTS, some_of(*EXPERIMENTS), "study", "clean includes error detection")
    left_out: int = option(0, between(0, 4096), "study", "classes to leave out; 0 is as in the paper, or else a third")
    paper_preset: str = option(
        "paper", one_of("paper", "paper-amazon"), "study", "of the method paper and its ablations"
    )

    @property
    def split_seeds(self) -> range:
        return range(self.first_split, self.first_split + self.splits)

    @property
    def trials(self) -> list[tuple[int, int]]:
        return [(split, seed) for split in self.split_seeds for seed in range(self.seeds)]


OPTIONS: dict[str, Field[Any]] = {field.name: field for field in fields(Study)}


def study_and_settings(given: Mapping[str, Any], config: str | PathLike[str] | None) -> tuple[Study, dict[str, Any]]:
    """The seeds in `config`, which may be a run's, give way to the trials' own."""
    choices = checked_by({**FIELDS, **OPTIONS}, given)
    if seeds := [name for name in SEEDS if name in choices]:
        raise GpnError(f"evaluate varies {seeds[0]} itself; see splits, first_split and seeds")
    study = Study(**{name: choices.pop(name) for name in OPTIONS.keys() & choices.keys()})
    return study, {name: value for name, value in layered_choices(config, choices).items() if name not in SEEDS}
