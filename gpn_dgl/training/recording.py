"""What the leader does after each step: the log, the progress bar and checkpoints."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO

from tqdm import tqdm

from gpn_dgl.errors import writing
from gpn_dgl.training.run_folder import RunFolder

_BAR_IN_A_FILE_EVERY_S = 30.0


@dataclass
class Recorder:
    file: TextIO
    bar: tqdm
    write_checkpoint: Callable[[], None]
    checkpoint_every_s: float
    _last_checkpoint: float = field(default_factory=time.monotonic)

    def after_step(self, line: dict[str, Any] | None) -> None:
        """`line` is the log's, if the step ended an epoch."""
        if line:
            self.file.write(json.dumps(line) + "\n")
            self.bar.set_postfix({name: line[name] for name in ("train_loss", "valid_accuracy")}, refresh=False)
            self.bar.update()
        # The first epoch is always saved: from then on, another command cannot take the run's place unasked.
        if (line and line["epoch"] == 1) or time.monotonic() - self._last_checkpoint >= self.checkpoint_every_s:
            self.checkpoint()

    def checkpoint(self) -> None:
        os.fsync(self.file.fileno())  # should the host go down, the log is never behind the checkpoint
        self.write_checkpoint()
        self._last_checkpoint = time.monotonic()


@contextmanager
def recording(
    run: RunFolder, done: int, epochs: int, write_checkpoint: Callable[[], None], every_s: float, show_progress: bool
) -> Iterator[Recorder]:
    """`done` of the `epochs` are in the checkpoint from which the run goes on."""
    bar = tqdm(
        desc="Training",
        unit="epoch",
        initial=done,
        total=epochs,
        mininterval=0.1 if sys.stderr.isatty() else _BAR_IN_A_FILE_EVERY_S,
        maxinterval=_BAR_IN_A_FILE_EVERY_S,
        disable=not show_progress,
    )
    with bar, writing(run.log), run.open_log(done) as file:
        yield Recorder(file, bar, write_checkpoint, every_s)
