"""`bench stages`: every stage on one worker, beside its peers and its floor."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from gpn_dgl.bench import own_stages, peers
from gpn_dgl.bench.commands import whole_commands
from gpn_dgl.bench.floors import Floors
from gpn_dgl.bench.machine import Ceilings
from gpn_dgl.bench.measure import OURS, Measurement, spread
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import Group
from gpn_dgl.training.footprint import Footprint
from gpn_dgl.training.run_folder import RunFolder

log = logging.getLogger(__name__)

STAGES = ["load", "shard", "push", "step", "epoch", "predict", "command", "command, empty cache", "imports", "--help"]
_COMMAND_EPOCHS = 10


def measure_stages(space: Workspace, chosen_peers: Collection[str], shards: int) -> dict[str, Any]:
    data = space.data()
    sizes = space.on_workers(partial(_sizes, space, data), 1)
    floors = Floors(space.on_workers(Ceilings.measured, 1), sizes)
    measurements = list(_ours(space, data, floors, shards))
    epochs = RunFolder(space.folder / "run").read_metrics()["training"]["epochs"]
    _add_command_floor(measurements, sizes, epochs)

    skipped = {}
    for peer in chosen_peers:
        log.info(f"Timing the peer {peer}")
        try:
            measurements += _peer(peer, space, data, sizes, shards, epochs)
        except (GpnError, MemoryError, RuntimeError) as error:  # a peer's failure is a result too
            skipped[peer] = (str(error).strip() or "out of memory").splitlines()[-1]
    by_name = {(row.stage, row.program, row.precision): row for row in measurements}  # both baselines time one load
    rows = sorted(by_name.values(), key=lambda row: STAGES.index(row.stage))
    return {
        "graph": {name: getattr(sizes, name) for name in ("nodes", "edges", "features", "classes", "train")},
        "settings": sizes.settings.to_dict(),
        "command_epochs": epochs,
        "ceilings": asdict(floors.ceilings),
        "rows": [asdict(row) | {"seconds": spread(row.seconds)} for row in rows],
        "skipped": skipped,
    }


def _sizes(space: Workspace, data: str, group: Group) -> Footprint:
    job = space.job(data, {"epochs": _COMMAND_EPOCHS} | space.request.choices, group)
    return Footprint.for_training(job.shards, job.settings, job.targets)


def _ours(space: Workspace, data: str, floors: Floors, shards: int) -> Iterator[Measurement]:
    settings = floors.sizes.settings
    jobs: dict[str, Callable[..., list[Measurement]]] = {
        "load": own_stages.load,
        "shard": partial(own_stages.shard, shards=shards),
        **({"push": own_stages.push} if settings.operator == "push" else {}),
        "predict": own_stages.predict,
        **{f"step in {name}": partial(own_stages.train, precision=name) for name in (settings.precision, "float32")},
    }
    for name, job in jobs.items():
        log.info(f"Timing {name}")
        yield from space.on_workers(partial(job, space, data, floors), 1)
    log.info("Timing whole commands")
    yield from whole_commands(space, data, settings)


def _peer(peer: str, space: Workspace, data: str, sizes: Footprint, shards: int, epochs: int) -> list[Measurement]:
    if peer == "metis":
        return space.on_workers(partial(peers.metis, space, data, sizes, shards), 1)
    if peer == "pyg":
        return space.on_workers(partial(peers.get_ppr, space, data, sizes), 1)
    peers.require_room_for_plain(sizes, peer, space.request.device)
    if not (file := space.folder / "plain.npz").exists():
        space.in_a_process(peers.write_plain_file, data, sizes, file)
    return space.on_workers(partial(peers.plain_gpn, space, file, sizes, peer, epochs), 1)


def _add_command_floor(measurements: list[Measurement], sizes: Footprint, epochs: int) -> None:
    repeats = {"load": 1, "predict": 1, "step": sizes.settings.warmup_steps, "epoch": epochs}
    parts = [row for row in measurements if row.stage == "predict" or row.precision in (None, sizes.settings.precision)]
    (command,) = (row for row in measurements if (row.stage, row.program) == ("command", OURS))
    command.floor_s = sum(repeats.get(row.stage, 0) * (row.floor_s or 0) for row in parts)
