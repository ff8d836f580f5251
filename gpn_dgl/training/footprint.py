"""What a worker must hold in memory, in bytes, worked out from the sizes of the graph and the model."""

from dataclasses import dataclass
from typing import ClassVar

from gpn_dgl.data.scaling import keeps_zeros
from gpn_dgl.data.shards import Shards
from gpn_dgl.settings import Settings

FLOAT, SPARSE_ENTRY = 4, 8
# How many arrays of one shape are alive at the peak, gradients and temporaries included:
_COUNT_COPIES, _LOSS_COPIES, _MATRIX_COPIES, _TABLE_COPIES, _WEIGHT_COPIES = 3, 8, 3, 5, 7
_POWER_COPIES = 5


@dataclass(frozen=True)
class Footprint:
    """For the largest shard. Mapped files do not count: the system pages them in and out."""

    settings: Settings
    nodes: int
    edges: int
    features: int
    stored_per_row: float | None  # the mean number of non-zeros, if the scaled features are sparse
    classes: int
    workers: int
    own_nodes: int
    train: int = 0
    valid: int = 0
    weighted: bool = False

    POWER_MATRIX: ClassVar[str] = "the adjacency matrix"
    PPR_ROWS: ClassVar[str] = "PPR rows"

    @classmethod
    def of(cls, shards: Shards, settings: Settings, classes: int, train: int = 0, valid: int = 0) -> "Footprint":
        info, stored = shards.info, None
        if info["sparse"] and keeps_zeros(settings.scaling):
            stored = sum(len(shards.arrays[f"shard-{n}/values"]) for n in range(info["shards"])) / info["nodes"]
        graph = info["nodes"], info["edges"], info["features"], stored
        workers = info["shards"], max(info["report"]["shard_nodes"])
        return cls(settings, *graph, classes, *workers, train, valid, shards.topology.weights is not None)

    @property
    def edge_ends(self) -> int:
        """In both directions, with the self-loops."""
        return 2 * self.edges + self.nodes

    @property
    def block_row(self) -> float:
        """For a node on its way through the network and back in float32, or for its row of the predictions."""
        ppr_row = _MATRIX_COPIES * SPARSE_ENTRY * self.settings.top_k if self.settings.operator == "push" else 0
        return ppr_row + 3 * self.input_bytes(FLOAT) + self._activations(FLOAT) + _TABLE_COPIES * self._counts(1)

    @property
    def resident_row(self) -> float:
        """For a node whose inputs stay on the device, for training and validation, with its activations."""
        value = 2 if self.settings.precision == "bfloat16" and self.stored_per_row is None else FLOAT
        return 2 * self.input_bytes(value) + self._activations(value)

    def prediction(self, block_rows: int) -> dict[str, float]:
        parts = self._always(block_rows) | {"the nodes' own pseudo-counts": self._counts(self.own_nodes)}
        return parts | self._power() if self.settings.operator == "power" else parts

    def training(self, block_rows: int, batch_size: int) -> dict[str, float]:
        """With no row resident. A `batch_size` of 0 is the full batch."""
        rows, checked = (min(nodes, batch_size or nodes) for nodes in (self.train, self.valid))
        parts = self._always(block_rows) | {"the loss": _LOSS_COPIES * self._counts(rows) / self.workers}
        if self.settings.operator == "power":
            return parts | self._power() | {"the sources' pseudo-counts": _COUNT_COPIES * self._counts(self.own_nodes)}
        entries = self.settings.top_k / self.workers
        return parts | {
            "the sources' pseudo-counts": _COUNT_COPIES
            * self._counts(min(self.own_nodes, max(rows, checked) * entries)),
            "partial sums": _COUNT_COPIES * self._counts(max(rows, checked)),
            self.PPR_ROWS: _MATRIX_COPIES * SPARSE_ENTRY * (rows + checked) * entries,
        }

    def _always(self, block_rows: int) -> dict[str, float]:
        widths = [self.features, *self.settings.hidden, self.settings.latent]
        weights = sum(map(int.__mul__, widths, widths[1:])) + self.classes * self.settings.flow_layers * widths[-1]
        return {
            "the model and its optimiser": _WEIGHT_COPIES * FLOAT * weights,
            "a block of nodes": min(block_rows, self.own_nodes) * self.block_row,
        }

    def _power(self) -> dict[str, float]:
        return {
            self.POWER_MATRIX: _POWER_COPIES * SPARSE_ENTRY * self.edge_ends / self.workers,
            "partial sums": _POWER_COPIES * self._counts(self.nodes),
        }

    def _counts(self, rows: float) -> float:
        return rows * self.classes * FLOAT

    def input_bytes(self, value: int) -> float:
        return self.features * value if self.stored_per_row is None else self.stored_per_row * SPARSE_ENTRY

    def _activations(self, value: int) -> float:
        return sum(self.settings.hidden) * value + 4 * self.settings.latent * FLOAT + 2 * self._counts(1)
