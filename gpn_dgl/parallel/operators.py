"""Builds a graph's PPR operator. Push rows are computed by all workers together, and cached."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpn_dgl.arrays import ArrayFolder, fingerprint, row_blocks
from gpn_dgl.data.topology import Topology
from gpn_dgl.files import Format, cache_folder
from gpn_dgl.kernels.push import ForwardPush, PushRows
from gpn_dgl.parallel.group import Group
from gpn_dgl.ppr.operator import Operator
from gpn_dgl.ppr.power import PowerIteration
from gpn_dgl.ppr.push import PushMatrix, push_report
from gpn_dgl.settings import Settings

log = logging.getLogger(__name__)

PPR_ROWS = Format("gpn-dgl-ppr", 1)
_ALGORITHM = 2  # in the cache key: raise it when push gives other rows
_BLOCK_ENTRIES = 1 << 23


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

    identity = {"topology": topology_id, **{name: getattr(settings, name) for name in ("teleport", "epsilon", "top_k")}}
    key = fingerprint(PPR_ROWS, _ALGORITHM, identity, group.device.type)

    def find() -> ArrayFolder | None:
        if kept and kept.exists() and (rows := ArrayFolder.open(kept, PPR_ROWS)).info["identity"] == identity:
            return rows
        return ArrayFolder.from_cache(cache_folder("ppr") / key, PPR_ROWS)

    def store(blocks: Iterator[tuple[PushRows, float]]) -> ArrayFolder:
        info: dict[str, Any] = {"identity": identity, "seconds": 0.0}

        def arrays() -> Iterator[tuple[str, np.ndarray]]:
            kept_mass, unsettled = [], []
            for rows, seconds in blocks:
                info["seconds"] += seconds
                kept_mass.append(rows.weights.sum(1))
                unsettled.append(rows.unsettled)
                yield from rows._asdict().items()
            info["report"] = push_report(np.concatenate(kept_mass), np.concatenate(unsettled), settings.epsilon)

        return ArrayFolder.to_cache(cache_folder("ppr") / key, PPR_ROWS, info, arrays())

    found = group.on_leader(find)
    folder = found or group.consumed_on_leader(pushed_blocks(topology, settings, group), store)
    report, seconds = {"operator": "push", "reused": bool(found), **folder.info["report"]}, folder.info["seconds"]
    if group.is_leader:
        log.info(
            f"PPR ({'reused' if found else f'{seconds:.2f} s'}): the top {settings.top_k} hold "
            f"{report['mass_kept_mean']:.0%} of a row's mass on average; "
            f"each entry is within {settings.epsilon:g} x its node's degree"
        )
    return BuiltOperator(
        PushMatrix(PushRows(*(folder[name] for name in PushRows._fields))), folder.path, seconds, report
    )


def pushed_blocks(topology: Topology, settings: Settings, group: Group) -> Iterator[tuple[PushRows, float]]:
    """All rows in order, on the leader, each block with its seconds. Workers take every n-th source."""
    parameters = settings.teleport, settings.epsilon, settings.top_k, group.device
    start = time.perf_counter()
    push = ForwardPush(topology, *parameters)
    setting_up = time.perf_counter() - start
    push.compile()
    group.total(0)

    for block in row_blocks(topology.nodes, settings.top_k, _BLOCK_ENTRIES):
        start = time.perf_counter()
        sources = np.arange(block.start + group.rank, block.stop, group.size)
        rows = PushRows(*group.collect(sources, *push(sources)))
        yield rows, time.perf_counter() - start + (0 if block.start else setting_up)
