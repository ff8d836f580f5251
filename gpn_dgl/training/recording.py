"""What the leader does after each epoch: the log, the progress bar and checkpoints."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.state import TrainingState

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY_S = 10.0
_BAR_IN_A_FILE_EVERY_S = 30.0


@contextmanager
def recording(
    run: RunFolder, state: TrainingState, epochs: int, show_progress: bool
) -> Iterator[Callable[[dict[str, Any], bool], None]]:
    """Yields a function that takes an epoch's line of the log, and whether more epochs follow."""
    done = state.progress.epoch
    if done:
        log.info(f"Resuming after epoch {done}")
    interval = 0.1 if sys.stderr.isatty() else _BAR_IN_A_FILE_EVERY_S
    bar = tqdm(
        desc="Training",
        unit="epoch",
        initial=done,
        total=epochs,
        mininterval=interval,
        maxinterval=_BAR_IN_A_FILE_EVERY_S,
        disable=not show_progress,
    )
    last_checkpoint = time.monotonic()

    def record(line: dict[str, Any], more_follow: bool) -> None:
        nonlocal last_checkpoint
        file.write(json.dumps(line) + "\n")
        if more_follow and time.monotonic() - last_checkpoint >= _CHECKPOINT_EVERY_S:
            state.write(run.checkpoint)
            last_checkpoint = time.monotonic()
        bar.set_postfix({name: line[name] for name in ("train_loss", "valid_accuracy")}, refresh=False)
        bar.update()

    with bar, run.open_log(done) as file:
        yield record
