"""Trains to the end, or until the step after which some worker has been asked to stop."""

import logging
from contextlib import AbstractContextManager, ExitStack

from gpn_dgl.allocator import freed_memory_kept
from gpn_dgl.parallel.group import Group
from gpn_dgl.signals import as_exception, deferred_stop, requested
from gpn_dgl.training.recording import Recorder
from gpn_dgl.training.trainer import Trainer

log = logging.getLogger(__name__)


@freed_memory_kept()
def train(trainer: Trainer, group: Group, recording: AbstractContextManager[Recorder]) -> None:
    """Either way, it leaves a checkpoint of the last step. Only the leader records."""
    with deferred_stop():
        with ExitStack() as stack:
            if group.is_leader:
                recorder = stack.enter_context(recording)
            while not (stopping := group.total(requested() > 0)) and not trainer.finished:
                line = trainer.advance()
                if group.is_leader:
                    recorder.after_step(line)
            group.on_leader(lambda: recorder.checkpoint())
        if stopping:
            if group.is_leader:
                log.info(f"Saved a checkpoint after {trainer.position}")
            raise as_exception(max(group.everyones(requested())))
