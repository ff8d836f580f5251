"""All that changes during training, and the checkpoint that holds it."""

from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from gpn_dgl.errors import reading
from gpn_dgl.files import Format
from gpn_dgl.model.gpn import GPN
from gpn_dgl.settings import Settings
from gpn_dgl.training.adam import Adam
from gpn_dgl.training.saved import read_tensors, under_prefix, with_prefix, write_tensors

CHECKPOINT = Format("gpn-dgl-checkpoint", 1)


@dataclass
class Progress:
    step: int = 0  # warm-up included
    epoch: int = 0
    best_epoch: int = 0
    best_nll: float | None = None


class TrainingState:
    """The same on every worker. Randomness is derived from the step, so there is no generator to save."""

    def __init__(self, network: GPN, settings: Settings) -> None:
        self.network = network
        groups = [(network.encoder.parameters(), settings.weight_decay), (network.flows.parameters(), 0.0)]
        self.optimiser = Adam(groups, settings.learning_rate)
        self.progress = Progress()
        self.best: dict[str, Tensor] = {}

    def end_epoch(self, valid_nll: float | None) -> None:
        """Without validation nodes, the latest model counts as the best."""
        progress = self.progress
        progress.epoch += 1
        if valid_nll is None or progress.best_nll is None or valid_nll < progress.best_nll:
            progress.best_epoch, progress.best_nll = progress.epoch, valid_nll
            self.best = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}

    def write(self, path: Path) -> None:
        tensors = with_prefix("network", self.network.state_dict()) | with_prefix("best", self.best)
        for index, moments in self.optimiser.moments.items():
            tensors |= with_prefix(f"adam.{index}", moments)
        write_tensors(path, CHECKPOINT, asdict(self.progress), tensors)

    def restore(self, path: Path) -> None:
        info, tensors = read_tensors(path, CHECKPOINT)
        with reading(path):
            self.progress = Progress(**info)
            self.network.load_state_dict(under_prefix("network", tensors))
            self.best = under_prefix("best", tensors)
            for index, parameter in enumerate(self.network.parameters()):
                moments = under_prefix(f"adam.{index}", tensors)
                self.optimiser.moments[index] = {name: tensor.to(parameter.device) for name, tensor in moments.items()}
