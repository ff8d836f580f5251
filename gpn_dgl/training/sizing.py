"""Picks block and batch sizes that fit a worker's memory, or says why there are none."""

from bisect import bisect_right
from dataclasses import dataclass

from gpn_dgl.errors import GpnError
from gpn_dgl.memory import in_words
from gpn_dgl.model.encoder import CPU_BLOCK_ROWS
from gpn_dgl.training.footprint import Footprint

_LARGEST_BLOCK_BYTES = {"cpu": 1 << 27, "cuda": 1 << 32}  # a CPU gains from its cache, a GPU from few launches
_BLOCK_SHARE = 1 / 8  # of the memory
_RESIDENT_SHARE = 0.5  # of what is left over: the rest is for mapped files, and for what the estimate misses
_SMALLEST_BATCH = 256


@dataclass(frozen=True)
class Sizes:
    """Nodes pass through the network in blocks. Those of the first `resident_rows` keep their inputs and activations
    on the device. The others are read from the shard, and again for the backward pass, which changes no result.
    """

    block_rows: int
    batch_size: int = 0
    resident_rows: int = 0


def prediction_sizes(footprint: Footprint, room: float, device: str) -> Sizes:
    block_rows = _block_rows(footprint, room, device)
    _require(footprint.prediction(block_rows), room, "prediction", [])
    return Sizes(block_rows)


def training_sizes(footprint: Footprint, room: float, device: str, resumed: Sizes | None = None) -> Sizes:
    """A `resumed` run keeps its batch size, and its block size if it can: both decide its exact result."""
    block_rows = _block_rows(footprint, room, device)
    if resumed and min(resumed.block_rows, footprint.own_nodes) * footprint.block_row <= room / 2:
        block_rows = resumed.block_rows

    def needed(batch_size: int) -> float:
        return sum(footprint.training(block_rows, batch_size).values())

    batch_size = footprint.settings.batch_size or (resumed.batch_size if resumed else 0)
    if not resumed and not batch_size and needed(0) > room and footprint.settings.operator == "push":
        candidates = range(_SMALLEST_BATCH, max(footprint.train, footprint.valid), _SMALLEST_BATCH)
        batch_size = _SMALLEST_BATCH * max(1, bisect_right(candidates, room, key=needed))
    advice = ["a new run, with a smaller batch_size" if resumed else "a smaller batch_size"]
    could_shrink = footprint.settings.operator == "push" and needed(_SMALLEST_BATCH) <= room
    if sum(footprint.prediction(block_rows).values()) > max(room, needed(batch_size)):
        _require(footprint.prediction(block_rows), room, "the prediction after training", [])
    _require(footprint.training(block_rows, batch_size), room, "training", advice if could_shrink else [])
    return Sizes(block_rows, batch_size, int(_RESIDENT_SHARE * (room - needed(batch_size)) // footprint.resident_row))


def _block_rows(footprint: Footprint, room: float, device: str) -> int:
    rows = max(1, int(min(_LARGEST_BLOCK_BYTES[device], _BLOCK_SHARE * room) // footprint.block_row))
    return rows - rows % CPU_BLOCK_ROWS or rows


def _require(parts: dict[str, float], room: float, work: str, advice: list[str]) -> None:
    if (needed := sum(parts.values())) > room:
        largest = max(parts, key=parts.__getitem__)
        advice = [*advice, "more memory", "more workers, each with memory of its own"]
        if Footprint.POWER_MATRIX in parts:
            advice.insert(0, "the push operator")
        if largest == Footprint.PPR_ROWS:
            advice.insert(0, "a smaller top_k")
        raise GpnError(
            f"{work} needs about {in_words(needed)} on each worker, of which {in_words(parts[largest])} for "
            f"{largest}, but a worker has {in_words(room)}; what would help: {'; '.join(advice)}"
        )
