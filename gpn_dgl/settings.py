"""Every setting with its default, range and help text, and the presets."""

from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, fields
from typing import Any, NamedTuple

from gpn_dgl.errors import GpnError
from gpn_dgl.rules import ABOVE_ZERO, NOT_NEGATIVE, SHARE, WIDTHS, between, checked_by, number, one_of, option

LARGE_TRAINING_SET = 10_000
SMALL_GRAPH = 10_000
MANY_FEATURES = 256
MAX_WORKERS = 4096
CHECKPOINT_EVERY_S = 10.0
THREADS = between(0, 4096)
COVERAGE = number("between 0 and 1, such as 0.9", lambda value: 0 < value < 1)
QUEUE_LENGTH, QUEUE_LENGTHS = 1000, between(1, 10_000)
SEEDS = ("seed", "split_seed")
PLACEMENT = ("workers", "device", "memory")  # the settings that say where a job runs

_ORIGINAL = {"variant": "original", "weight_decay": 1e-3, "holdout": 0.0, "evening": "none"}
_PAPER = {"variant": "original", "operator": "power", "scaling": "binary-row"}
_LARGE = {"hidden": (256, 256), "dropout": 0.25, "teleport": 0.2, "entropy_weight": 1e-5, "weight_decay": 0.0}
PRESETS: dict[str, dict[str, Any]] = {
    "auto": {},
    "paper": _PAPER,
    "paper-amazon": {
        **_PAPER,
        "latent": 10,
        "teleport": 0.2,
        "entropy_weight": 1e-5,
        "weight_decay": 5e-4,
        "budget": "per-class",
    },
    "arxiv": {**_LARGE, "variant": "original", "scaling": "none"},
}
_IN_EVERY_STORED_CONFIG = {"preset", "budget", "entropy_weight", "flow_layers", "power_steps", "warmup_steps"}


class Extent(NamedTuple):
    """The sizes of a graph that the preset `auto` adapts to."""

    nodes: int
    training_nodes: int
    features: int
    classes: int

    def defaults(self, variant: str) -> dict[str, Any]:
        is_large = self.training_nodes >= LARGE_TRAINING_SET
        if variant == "original":
            return _LARGE if is_large else {}
        latent = min(max(self.classes, 16), 64)
        adapted = {"latent": latent, "flow_layers": max(4, 160 // latent)}  # the flows' work stays about the same
        if self.nodes < SMALL_GRAPH:
            adapted["top_k"] = 128
        if is_large:
            return adapted | _LARGE | {"teleport": 0.15, "sharpness": 16.0, "evening": "strong"}
        return adapted | ({"input_dropout": 0.5} if self.features >= MANY_FEATURES else {})


@dataclass(frozen=True, init=False)
class Settings:
    """The settings of one run: the defaults, overridden by the preset, overridden by the other keywords.

    >>> Settings(preset="arxiv", dropout=0.1).hidden
    (256, 256)
    """

    preset: str = option("auto", one_of(*PRESETS), "run", "auto adapts some defaults to the graph's sizes")
    seed: int = option(0, between(0), "run", "seeds the weights, the dropout masks and the batches")
    split_seed: int = option(0, between(0), "run", "seeds the split that is drawn when the data has none")
    workers: int = option(0, between(0, MAX_WORKERS), "run", "processes; 0 is one for each visible GPU, else one")
    device: str = option("auto", one_of("auto", "cpu", "cuda"), "run", "auto is cuda where a GPU is visible")
    memory: float = option(0.0, NOT_NEGATIVE, "run", "GiB that each worker may fill on its device; 0 is what is free")
    precision: str = option(
        "auto",
        one_of("auto", "float32", "bfloat16"),
        "run",
        "of the encoder in training; auto is bfloat16 from 10,000 training nodes on, where the hardware has it",
    )

    epochs: int = option(1000, between(1), "training", "the most epochs after warm-up")
    patience: int = option(50, between(1), "training", "stop after this many epochs without a better validation NLL")
    warmup_steps: int = option(5, between(0), "training", "first steps, which train only the flows")
    batch_size: int = option(0, between(0), "training", "training nodes a step, over all workers; 0 is all that fit")
    learning_rate: float = option(0.01, ABOVE_ZERO, "training", "Adam's step size")
    weight_decay: float = option(0.5, NOT_NEGATIVE, "training", "coupled decay on the encoder, against the summed loss")
    entropy_weight: float = option(1e-4, NOT_NEGATIVE, "training", "weight of the Dirichlet entropy in the loss")
    holdout: float = option(0.3, SHARE, "training", "share of the validation nodes that is kept for prediction sets")

    variant: str = option(
        "calibrated",
        one_of("calibrated", "original"),
        "model",
        "original is the paper's model, as in the other presets",
    )
    scaling: str = option(
        "auto",
        one_of("auto", "unit", "row", "binary-row", "standard", "none"),
        "model",
        "of the features; auto is unit for word counts and the like, else standard",
    )
    hidden: tuple[int, ...] = option((64,), WIDTHS, "model", "widths of the encoder's hidden layers, or none")
    input_dropout: float = option(0.0, SHARE, "model", "of whole feature columns, for all nodes of a step")
    dropout: float = option(0.5, SHARE, "model", "after each hidden layer")
    latent: int = option(16, between(1, 4096), "model", "width of the latent space")
    flow_layers: int = option(10, between(1, 256), "model", "radial layers for each class")
    budget: str = option(
        "latent", one_of("latent", "per-class"), "model", "(4 pi)^(latent/2), or that times the number of classes"
    )
    sharpness: float = option(
        1.0,
        number("from 1 to 64", lambda value: 1 <= value <= 64),
        "model",
        "above 1, neighbours' class shares multiply more than add",
    )

    operator: str = option("push", one_of("push", "power"), "diffusion", "how personalized PageRank is computed")
    teleport: float = option(
        0.1, number("from 0.001 to 1", lambda value: 1e-3 <= value <= 1), "diffusion", "teleport probability"
    )
    epsilon: float = option(
        1e-4, number("from 1e-9 to 1", lambda value: 1e-9 <= value <= 1), "diffusion", "push: tolerance per edge"
    )
    top_k: int = option(32, between(1, 4096), "diffusion", "push: entries kept in each row")
    evening: str = option("mild", one_of("none", "mild", "strong"), "diffusion", "push: of the entries in a row")
    power_steps: int = option(10, between(0), "diffusion", "power: iterations")

    def __init__(self, /, **choices: Any) -> None:
        choices = with_variant(checked(choices))
        defaults = {name: setting.default for name, setting in FIELDS.items()}
        chosen = PRESETS[choices.get("preset", "auto")] | choices
        if chosen.get("variant") == "original":
            defaults |= _ORIGINAL
        elif chosen.get("scaling") in ("row", "binary-row"):  # shorter rows need larger weights
            defaults["weight_decay"] = 0.02
        vars(self).update(defaults | chosen)
        if self.sharpness != 1 and not self.is_calibrated:
            raise GpnError(f"sharpness must be 1 in the original variant, not {self.sharpness:g}")

    @classmethod
    def for_graph(cls, extent: Extent, choices: Mapping[str, Any]) -> "Settings":
        """Like the constructor, but the preset `auto` adapts to the graph."""
        plain = cls(**choices)
        return cls(**{**extent.defaults(plain.variant), **choices}) if plain.preset == "auto" else plain

    @property
    def is_calibrated(self) -> bool:
        return self.variant == "calibrated"

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "hidden": list(self.hidden)}

    def differences(self, other: "Settings") -> list[str]:
        """What would make the two runs give different results. Where they run does not count."""
        ours, theirs = self.to_dict(), other.to_dict()
        names = [name for name in ours if name not in ("preset", *PLACEMENT) and ours[name] != theirs[name]]
        return [f"{name} {ours[name]}, not {theirs[name]}" for name in names]


FIELDS: dict[str, Field[Any]] = {setting.name: setting for setting in fields(Settings)}


def checked(choices: Mapping[Any, Any]) -> dict[str, Any]:
    return checked_by(FIELDS, choices)


def with_variant(choices: dict[str, Any]) -> dict[str, Any]:
    """Stored settings that name no variant are from a release that had the original alone."""
    return {"variant": "original"} | choices if choices.keys() >= _IN_EVERY_STORED_CONFIG else choices


def as_typed(value: Any) -> str:
    """A value as a user would type it."""
    return (",".join(map(str, value)) or "none") if isinstance(value, tuple | list) else str(value)


def as_flags(choices: Mapping[str, Any]) -> list[str]:
    """
    >>> as_flags({"top_k": 8, "hidden": (64, 64)})
    ['--top-k=8', '--hidden=64,64']
    """
    return [f"--{name.replace('_', '-')}={as_typed(value)}" for name, value in choices.items()]
