"""`bench stages`: every stage on one worker, beside its peers and its floor."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from gpn_dgl.bench import own_stages, peers
from gpn_dgl.bench.commands import whole_commands
from gpn_dgl.bench.floors import Floors
from gpn_dgl.bench.machine import Ceilings
from gpn_dgl.bench.measure import OURS, Measurement, spread
from gpn_dgl.bench.reading_a_run import after_training
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.team import Team
from gpn_dgl.training.footprint import Footprint
from gpn_dgl.training.plan import planned_training
from gpn_dgl.training.run_folder import RunFolder

STAGES = ["load", "shard", "push", "step", "epoch", "predict", "explain", "report"]
STAGES += ["command", "command, empty cache", "imports", "--help"]
_COMMAND_EPOCHS = 10


def measure_stages(space: Workspace, chosen_peers: Collection[str], shards: int) -> dict[str, Any]:
    data = space.data()
    footprint = space.on_workers(partial(_footprint, space, data), 1)
    floors = Floors(space.on_workers(Ceilings.measured, 1), footprint)
    measurements = list(_ours(space, data, floors, shards))
    epochs = footprint.settings.epochs
    with space.attempting("whole commands"):
        measurements += whole_commands(space, data, footprint.settings)
        epochs = RunFolder(space.folder / "run").read_metrics()["training"]["epochs"]
        _add_command_floor(measurements, footprint, epochs)
        measurements += space.on_workers(partial(after_training, space), 1)
    for peer in chosen_peers:
        with space.attempting(f"the peer {peer}", is_ours=False):
            measurements += _peer(peer, space, data, footprint, shards, epochs)

    by_name = {(row.stage, row.program, row.precision): row for row in measurements}  # both baselines time one load
    rows = sorted(by_name.values(), key=lambda row: STAGES.index(row.stage))
    return {
        "graph": {name: getattr(footprint, name) for name in ("nodes", "edges", "features", "classes", "train")},
        "settings": footprint.settings.to_dict(),
        "command_epochs": epochs,
        "ceilings": asdict(floors.ceilings),
        "rows": [asdict(row) | {"seconds": spread(row.seconds)} for row in rows],
    }


def _footprint(space: Workspace, data: str, group: Group) -> Footprint:
    plan = planned_training(data, {"epochs": _COMMAND_EPOCHS} | space.request.choices, Team.of(group))
    return plan.footprint


def _ours(space: Workspace, data: str, floors: Floors, shards: int) -> Iterator[Measurement]:
    settings = floors.footprint.settings
    jobs: dict[str, Callable[..., list[Measurement]]] = {
        "load": own_stages.load,
        "shard": partial(own_stages.shard, shards=shards),
        **({"push": own_stages.push} if settings.operator == "push" else {}),
        "predict": own_stages.predict,
        **{f"step in {name}": partial(own_stages.train, precision=name) for name in (settings.precision, "float32")},
    }
    for name, job in jobs.items():
        with space.attempting(name):
            yield from space.on_workers(partial(job, space, data, floors), 1)


def _peer(peer: str, space: Workspace, data: str, footprint: Footprint, shards: int, epochs: int) -> list[Measurement]:
    if peer == "metis":
        return space.on_workers(partial(peers.metis, space, data, footprint, shards), 1)
    if peer == "pyarrow":
        return space.in_a_process(peers.bare_parse, space, data)
    if peer == "pyg":
        return space.on_workers(partial(peers.get_ppr, space, data, footprint), 1)
    peers.require_room_for_plain(footprint, peer, space.request.device)
    if not (file := space.folder / "plain.npz").exists():
        space.in_a_process(peers.write_plain_file, data, footprint, file)
    return space.on_workers(partial(peers.plain_gpn, space, file, footprint, peer, epochs), 1)


def _add_command_floor(measurements: list[Measurement], footprint: Footprint, epochs: int) -> None:
    batches = max(row.details.get("batches", 1) for row in measurements)
    repeats = {"load": 1, "predict": 1, "step": footprint.settings.warmup_steps / batches, "epoch": epochs}
    parts = [
        row for row in measurements if row.stage == "predict" or row.precision in (None, footprint.settings.precision)
    ]
    (command,) = (row for row in measurements if (row.stage, row.program) == ("command", OURS))
    command.floor_s = sum(repeats.get(row.stage, 0) * (row.floor_s or 0) for row in parts)
