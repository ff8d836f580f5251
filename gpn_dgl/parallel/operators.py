"""Builds a graph's PPR operator. Push rows are computed by all workers together, and cached."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpn_dgl.arrays import MANIFEST, ArrayFolder, fingerprint, row_blocks
from gpn_dgl.cache import cache_folder
from gpn_dgl.data.topology import Topology
from gpn_dgl.drafts import Draft, cache_entry
from gpn_dgl.errors import advising
from gpn_dgl.files import Format
from gpn_dgl.kernels.push import ForwardPush, PushRows
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.parallel.group import Group
from gpn_dgl.ppr.operator import Diffusion, Operator
from gpn_dgl.ppr.power import PowerIteration
from gpn_dgl.ppr.push import PushMatrix, push_report
from gpn_dgl.settings import Settings

log = logging.getLogger(__name__)

PPR_ROWS = Format("gpn-dgl-ppr", 1)
_ALGORITHM = 2  # in the cache key: raise it when push gives other rows
_BLOCK_ENTRIES = 1 << 23
# A stop waits for a block and loses it. A row takes at most 1 / (teleport x epsilon) edge updates.
_BLOCK_UPDATES = {"cpu": 1e10, "cuda": 1e12}
_FEWEST_BLOCK_ROWS = 256


@dataclass(frozen=True)
class BuiltOperator:
    operator: Operator
    folder: Path | None  # of the push rows
    seconds: float  # that they took when they were computed
    report: dict[str, Any]


def build_operator(
    topology: Topology, topology_id: str, settings: Settings, group: Group, kept: Path | None = None
) -> BuiltOperator:
    """`kept` is where a run keeps its rows. They are used if they are for this graph, whichever device made them."""
    if settings.operator == "power":
        operator = PowerIteration(topology, settings.teleport, settings.power_steps)
        return BuiltOperator(operator, None, 0.0, {"operator": "power"})

    identity = _identity(topology_id, settings)
    key = fingerprint(PPR_ROWS, _ALGORITHM, identity, group.device.type)

    draft: Draft  # the leader's

    def find() -> tuple[ArrayFolder | None, int]:
        nonlocal draft
        if rows := _kept_rows(kept, identity):
            return rows, topology.nodes
        entry = stack.enter_context(cache_entry(cache_folder("ppr") / key, PPR_ROWS))
        if isinstance(entry, ArrayFolder):
            return entry, topology.nodes
        draft = entry
        draft.info = draft.info or {"identity": identity, "seconds": 0.0}
        if done := draft.rows("nodes"):
            log.info(f"PPR: going on after {done:,} of {topology.nodes:,} rows")
        return None, done

    def add(rows: PushRows, seconds: float) -> None:
        draft.info["seconds"] += seconds
        draft.add(rows._asdict())

    def finish() -> ArrayFolder:
        bound = settings.epsilon if topology.weights is None else None
        draft.info["report"] = push_report(draft["weights"].sum(1), draft["unsettled"], bound)
        return draft.finish(PPR_ROWS)

    with ExitStack() as stack:
        found, done = group.on_leader(find)
        for block in () if found else pushed_blocks(topology, settings, group, done):
            group.on_leader(partial(add, *block))
        folder = found or group.on_leader(finish)
    report, seconds = {"operator": "push", "reused": bool(found), **folder.info["report"]}, folder.info["seconds"]
    if group.is_leader:
        error = f"each entry is within {settings.epsilon:g} x its node's degree"
        if topology.weights is not None:
            error = f"before it is cut, a row lacks {report['row_error_mean']:.0%}"
        log.info(
            f"PPR ({'reused' if found else f'{seconds:.2f} s'}): the top {settings.top_k} hold "
            f"{report['mass_kept_mean']:.0%} of a row's mass on average; {error}"
        )
    return BuiltOperator(_stored_matrix(folder, topology, settings), folder.path, seconds, report)


class OperatorsForRows:
    """Gives a lone worker an operator that has the ascending rows that it asks for. Only those are pushed."""

    def __init__(self, topology: Topology, topology_id: str, settings: Settings, kept: Path) -> None:
        self._topology, self._settings = topology, settings
        self._whole: Operator | None = None
        if settings.operator == "power":
            self._whole = PowerIteration(topology, settings.teleport, settings.power_steps)
        elif folder := _kept_rows(kept, _identity(topology_id, settings)):
            self._whole = _stored_matrix(folder, topology, settings)
        else:
            self._push = push_for(topology, settings, torch.device("cpu"))

    def __call__(self, rows: np.ndarray) -> Operator:
        return self._whole or PushMatrix(self._push(rows), self._topology.degrees, self._settings.evening, rows)


def whole_diffusion(topology: Topology, settings: Settings, device: torch.device, cached: bool = True) -> Diffusion:
    """All rows of Π, on one worker. Without the cache, nothing is left on the disk."""
    group, everyone = Group(device), np.arange(topology.nodes)
    if cached or settings.operator == "power":
        operator = build_operator(topology, topology.fingerprint, settings, group).operator
    else:
        rows = push_for(topology, settings, device)(everyone)
        operator = PushMatrix(rows, topology.degrees, settings.evening)
    return operator.diffusion(everyone, ShardPlacement(group, np.zeros(topology.nodes, np.int16)))


def push_for(topology: Topology, settings: Settings, device: torch.device) -> ForwardPush:
    return ForwardPush(topology, settings.teleport, settings.epsilon, settings.top_k, device)


def _identity(topology_id: str, settings: Settings) -> dict[str, Any]:
    return {"topology": topology_id, **{name: getattr(settings, name) for name in ("teleport", "epsilon", "top_k")}}


def _kept_rows(folder: Path | None, identity: dict[str, Any]) -> ArrayFolder | None:
    if not (folder and folder.exists()):
        return None
    with advising(f"Delete {folder}, and its rows will be computed again"):
        is_for_this_graph = PPR_ROWS.read(folder / MANIFEST).get("identity") == identity
        return ArrayFolder.open(folder, PPR_ROWS) if is_for_this_graph else None


def _stored_matrix(folder: ArrayFolder, topology: Topology, settings: Settings) -> PushMatrix:
    return PushMatrix(PushRows(*(folder[name] for name in PushRows._fields)), topology.degrees, settings.evening)


def pushed_blocks(
    topology: Topology, settings: Settings, group: Group, first: int = 0
) -> Iterator[tuple[PushRows, float]]:
    """Rows from `first` on, in order, on the leader, each block with its seconds. Workers take every n-th source."""
    start = time.perf_counter()
    push = push_for(topology, settings, group.device)
    setting_up = time.perf_counter() - start
    push.compile()
    group.total(0)

    in_time = group.size * _BLOCK_UPDATES[group.device.type] * settings.teleport * settings.epsilon
    block_rows = min(_BLOCK_ENTRIES // settings.top_k, max(_FEWEST_BLOCK_ROWS * group.size, int(in_time)))
    for block in row_blocks(topology.nodes - first, 1, block_rows):
        start = time.perf_counter()
        sources = first + np.arange(block.start + group.rank, block.stop, group.size)
        rows = PushRows(*group.collect(sources, *push(sources)))
        yield rows, time.perf_counter() - start + (0 if block.start else setting_up)
