"""Builds a graph's PPR operator. Push rows are computed by all workers together, and cached."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpn_dgl.arrays import ArrayFolder, fingerprint
from gpn_dgl.data.topology import Topology
from gpn_dgl.files import Format, cache_folder
from gpn_dgl.kernels.push import PushRows, push
from gpn_dgl.parallel.group import Group
from gpn_dgl.ppr.operator import Operator
from gpn_dgl.ppr.power import PowerIteration
from gpn_dgl.ppr.push import PushMatrix
from gpn_dgl.settings import Settings

log = logging.getLogger(__name__)

PPR_ROWS = Format("gpn-dgl-ppr", 1)
_ALGORITHM = 1  # in the cache key: raise it when push gives other rows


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

    found = group.on_leader(find)
    if found:
        folder = found
    else:
        rows, seconds = _push_together(topology, settings, group)

        def store() -> ArrayFolder:
            info = {"identity": identity, "seconds": seconds, "report": PushMatrix(rows).report(settings.epsilon)}
            return ArrayFolder.to_cache(cache_folder("ppr") / key, PPR_ROWS, info, rows._asdict().items())

        folder = group.on_leader(store)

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


def _push_together(topology: Topology, settings: Settings, group: Group) -> tuple[PushRows, float]:
    """The rows, on the leader. Workers take every n-th source, which spreads runs of expensive ones."""
    parameters = settings.teleport, settings.epsilon, settings.top_k, group.device
    push(Topology(np.arange(2), np.zeros(1, np.int32)), np.arange(1), *parameters)  # compiles
    group.total(0)

    start = time.perf_counter()
    sources = np.arange(group.rank, topology.nodes, group.size)
    rows = PushRows(*group.collect(sources, *push(topology, sources, *parameters)))
    return rows, time.perf_counter() - start
