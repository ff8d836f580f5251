"""A trained model with all that it needs to score a graph, and its file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpn_dgl.data.features import Features
from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.data.schema import NO_SCHEMA, Schema, label_array
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import Format, atomic
from gpn_dgl.model.calibration import Calibration
from gpn_dgl.model.conformal import Conformal
from gpn_dgl.model.dirichlet import Dirichlet
from gpn_dgl.model.encoder import Inputs
from gpn_dgl.model.familiarity import Familiarity
from gpn_dgl.model.gpn import GPN
from gpn_dgl.settings import Settings
from gpn_dgl.training.tensor_file import packed_tensors, read_tensors, under_prefix, with_prefix

MODEL = Format("gpn-dgl-model", 3)


def scaling_from(kind: str, tensors: dict[str, Tensor]) -> FeatureScaling:
    return FeatureScaling(kind, **{name: tensor.numpy() for name, tensor in under_prefix("scaling", tensors).items()})


def seeded_network(features: int, class_counts: np.ndarray, settings: Settings) -> GPN:
    """Leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return GPN(features, class_counts, settings)


@dataclass(frozen=True, eq=False)
class Trained:
    """Familiarity, calibration and `conformal` are fitted after the network. The original variant has only the last."""

    network: GPN
    scaling: FeatureScaling
    classes: np.ndarray
    settings: Settings
    familiarity: Familiarity | None = None
    calibration: Calibration | None = None
    conformal: Conformal = field(default_factory=Conformal)
    schema: Schema = NO_SCHEMA

    def require_features(self, count: int, schema: Schema) -> None:
        """Of a graph that is to be scored."""
        if not self.schema.gives_features_of(schema):
            raise GpnError(
                "the data's features were not made from its columns in the way that the model's were; give the tables "
                "themselves, which are then read as they were in training"
            )
        if count != self.network.features:
            raise GpnError(f"the model needs {self.network.features} features, but the data has {count}")

    def inputs(
        self, raw: Features, scaled: Features, dtype: torch.dtype = torch.float32
    ) -> tuple[Inputs, Tensor | None]:
        """What the encoder takes, and the logarithm of each node's weight as a source of evidence."""
        inputs = self.network.inputs(scaled, dtype)
        return inputs, self.familiarity.log_weights(raw, scaled, inputs) if self.familiarity else None

    def own_counts(self, raw: Features) -> Tensor:
        """β_ft."""
        inputs, log_weights = self.inputs(raw, self.scaling(raw))
        return self.network.feature_counts(inputs, log_weights=log_weights)

    def posterior(self, diffused: Tensor, own: Tensor) -> Dirichlet:
        """From some nodes' diffused pseudo-counts, and their own."""
        return self.calibration(diffused, own) if self.calibration else self.network.posterior(diffused)

    def parts(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What a file holds as JSON, and what as tensors."""
        info = {
            "settings": self.settings.to_dict(),
            "features": self.network.features,
            "classes": self.classes.tolist(),
            "calibration": self.calibration and asdict(self.calibration),
            "schema": self.schema.to_dict(),
        }
        fitted = {"mean": self.scaling.mean, "divisor": self.scaling.divisor}
        scaling = {name: torch.from_numpy(values) for name, values in fitted.items() if values is not None}
        tensors = with_prefix("network", self.network.state_dict()) | with_prefix("scaling", scaling)
        tensors |= with_prefix("familiarity", vars(self.familiarity) if self.familiarity else {})
        return info, tensors | with_prefix("conformal", vars(self.conformal) if len(self.conformal.labels) else {})

    def write(self, path: Path) -> None:
        with atomic(path) as partial:
            partial.write_bytes(packed_tensors(MODEL, *self.parts()))

    @classmethod
    def read(cls, path: Path) -> "Trained":
        info, tensors = read_tensors(path, MODEL)
        with reading(path):
            settings, schema = Settings(**info["settings"]), Schema.from_dict(info.get("schema"))
            classes = label_array(info["classes"])
            network = seeded_network(info["features"], np.ones(len(classes)), settings)
            network.load_state_dict(under_prefix("network", tensors))
            familiarity, calibration = under_prefix("familiarity", tensors), info.get("calibration")
            return cls(
                network.eval(),
                scaling_from(settings.scaling, tensors),
                classes,
                settings,
                Familiarity(**familiarity) if familiarity else None,
                Calibration(**calibration) if calibration else None,
                Conformal(**under_prefix("conformal", tensors)),
                schema,
            )
