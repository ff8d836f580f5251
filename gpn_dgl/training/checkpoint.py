"""All that a run needs in order to go on, on any number of workers."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from gpn_dgl.data.scaling import FeatureScaling
from gpn_dgl.errors import DamagedFile, GpnError, reading
from gpn_dgl.files import Format, atomic
from gpn_dgl.settings import Settings
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained, scaling_from
from gpn_dgl.training.state import Progress, TrainingState
from gpn_dgl.training.tensor_file import packed_tensors, read_tensors, under_prefix, with_prefix

log = logging.getLogger(__name__)

CHECKPOINT = Format("gpn-dgl-checkpoint", 2)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path
    info: dict[str, Any]
    tensors: dict[str, Tensor]

    @staticmethod
    def write(run: RunFolder, model: Trained, state: TrainingState, data: str, threads: list[int]) -> None:
        """`data` is its fingerprint, and `threads` has each CPU worker's number. The checkpoint before is kept too."""
        state.require_finite()
        model_info, tensors = model.parts()
        tensors |= with_prefix("best", state.best)
        for index, moments in state.optimiser.moments.items():
            tensors |= with_prefix(f"adam.{index}", moments)
        info = {"progress": asdict(state.progress), "model": model_info, "data": data, "threads": threads}
        content = packed_tensors(CHECKPOINT, info | {"step_s": state.median_step_s}, tensors)
        with atomic(run.checkpoint, keep_as=run.previous_checkpoint) as partial:
            partial.write_bytes(content)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        info, tensors = read_tensors(path, CHECKPOINT)
        if "progress" not in info:  # version 1 held the progress alone
            info = {"progress": info, "model": None, "data": None, "threads": [], "step_s": 0.0}
        return cls(path, info, tensors)

    @classmethod
    def latest(cls, run: RunFolder) -> "Checkpoint | None":
        """The newest that is whole. The caller must hold the run's lock."""
        damage = []
        for path in filter(Path.exists, (run.checkpoint, run.previous_checkpoint)):
            try:
                checkpoint = cls.read(path)
            except DamagedFile as error:
                damage.append(error)
                continue
            if damage:
                log.warning(f"Going back to the checkpoint before: {damage[0]}")
                path.replace(run.checkpoint)  # or the damaged one would be the next to be kept
            return checkpoint
        if damage:
            raise GpnError(
                f"{damage[0]}, and no earlier checkpoint is whole. Restore it, or start anew with --overwrite"
            )
        return None

    def require_for(self, data: str, settings: Settings) -> None:
        model = self.info["model"]
        if model and (self.info["data"] != data or Settings(**model["settings"]).differences(settings)):
            raise GpnError(f"{self.path} is from another run, with other data or settings")

    @property
    def scaling(self) -> FeatureScaling | None:
        return self.info["model"] and scaling_from(self.info["model"]["settings"]["scaling"], self.tensors)

    @property
    def threads(self) -> list[int]:
        return self.info["threads"]

    def restore(self, state: TrainingState) -> None:
        with reading(self.path):
            state.progress, state.earlier_step_s = Progress(**self.info["progress"]), self.info["step_s"]
            state.network.load_state_dict(under_prefix("network", self.tensors))
            state.best = under_prefix("best", self.tensors)
            for index, _ in enumerate(state.network.parameters()):
                if moments := under_prefix(f"adam.{index}", self.tensors):
                    state.optimiser.restore(index, moments)
