"""All that changes during training."""

import statistics
from dataclasses import dataclass

from torch import Tensor

from gpn_dgl.errors import GpnError
from gpn_dgl.model.gpn import GPN
from gpn_dgl.settings import Settings
from gpn_dgl.training.adam import Adam, Rates

LEAST_GAIN = 1e-3  # of the validation NLL: smaller ones come from sharper probabilities, which calibration gives anyway
_FLOW_RATE = 0.1  # faster flows sharpen what the encoder's decay softens, and overfit
# The centre of a layer that is the identity has no gradient but rounding, which differs with the workers.
_FLOW_EPSILON = 1e-3


def optimiser_for(network: GPN, settings: Settings) -> Adam:
    rate = settings.learning_rate
    flows = Rates(_FLOW_RATE * rate, epsilon=_FLOW_EPSILON) if settings.is_calibrated else Rates(rate)
    return Adam(
        [(network.encoder.parameters(), Rates(rate, settings.weight_decay)), (network.flows.parameters(), flows)]
    )


@dataclass
class Progress:
    step: int = 0  # warm-up included
    epoch: int = 0  # whole ones
    epoch_loss: float = 0.0  # of the steps since then
    best_epoch: int = 0
    best_nll: float | None = None


class TrainingState:
    """The same on every worker, but for the times. Randomness follows from the step, so no generator is saved."""

    def __init__(self, network: GPN, settings: Settings) -> None:
        self.network = network
        self.optimiser = optimiser_for(network, settings)
        self._least_gain = LEAST_GAIN if settings.is_calibrated else 0.0
        self.progress = Progress()
        self.best: dict[str, Tensor] = {}
        self.step_seconds: list[float] = []
        self.earlier_step_s = 0.0  # for a run that resumes after its last step

    @property
    def median_step_s(self) -> float:
        return statistics.median(self.step_seconds or [self.earlier_step_s])

    def end_epoch(self, valid_nll: float | None) -> None:
        """Without validation nodes, the latest model counts as the best."""
        progress = self.progress
        progress.epoch, progress.epoch_loss = progress.epoch + 1, 0.0
        if valid_nll is None or progress.best_nll is None or valid_nll < (1 - self._least_gain) * progress.best_nll:
            progress.best_epoch, progress.best_nll = progress.epoch, valid_nll
            self.best = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}

    def require_finite(self) -> None:
        """A step with a finite loss can still ruin the weights."""
        moments = [moment for moments in self.optimiser.moments.values() for moment in moments.values()]
        if not all(tensor.isfinite().all() for tensor in [*self.network.parameters(), *moments]):
            raise self.divergence("the weights are", max(1, self.progress.epoch + bool(self.progress.epoch_loss)))

    @staticmethod
    def divergence(subject: str, epoch: int) -> GpnError:
        return GpnError(
            f"{subject} not finite in epoch {epoch}; "
            "try a lower learning_rate or scaled features, in a new run or with --overwrite"
        )
