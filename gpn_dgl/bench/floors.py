"""The least time that a stage could take: the larger of its operations and its bytes, each over the ceiling."""

from dataclasses import dataclass
from itertools import pairwise

from gpn_dgl.bench.machine import Ceilings
from gpn_dgl.training.footprint import FLOAT, SPARSE_ENTRY, Footprint


@dataclass(frozen=True)
class Floors:
    """Bytes count each input, output and kept activation once, as if caches held all else and disks cost nothing."""

    ceilings: Ceilings
    footprint: Footprint

    def load(self) -> float:
        """Reads the features and the edges, and writes them in their final form."""
        return (
            2
            * (self.footprint.nodes * self.footprint.input_bytes(FLOAT) + 4 * self.footprint.edge_ends)
            / self.ceilings.host_bytes
        )

    def shard(self) -> float:
        """Copies the graph, and reads its edges once more to divide it."""
        return self.load() + 4 * self.footprint.edge_ends / self.ceilings.host_bytes

    def push(self, reached_per_row: float) -> float:
        """Each node that a row reaches costs at least an edge, a degree and a residual read and written."""
        row = reached_per_row * (4 + 2 + 2 * FLOAT) + self.footprint.settings.top_k * SPARSE_ENTRY
        return self.footprint.nodes * row / self.ceilings.device_bytes

    def step(self, sources: int, rows: int, precision: str) -> float:
        settings, value = self.footprint.settings, 2 if precision == "bfloat16" else FLOAT
        products = self._products()
        encoder = 2 * (3 * sum(products) - products[0])  # the features need no gradient
        kept = 2 * (self.footprint.input_bytes(value) + sum(settings.hidden) * value + self.footprint.classes * FLOAT)
        entries = 2 * self._diffused_entries(rows)
        return self._pass(sources * encoder, precision, sources * 3 * self._flow_operations(), sources * kept, entries)

    def predict(self) -> float:
        nodes = self.footprint.nodes
        moved = nodes * (self.footprint.input_bytes(FLOAT) + 3 * self.footprint.classes * FLOAT)
        encoder, flows = nodes * 2 * sum(self._products()), nodes * self._flow_operations()
        return self._pass(encoder, "float32", flows, moved, self._diffused_entries(nodes))

    def _pass(self, encoder: float, precision: str, flows: float, moved: float, entries: float) -> float:
        peak = self.ceilings.operations
        computing = encoder / peak[precision] + (flows + 2 * entries * self.footprint.classes) / peak["float32"]
        return max(computing, (moved + entries * SPARSE_ENTRY) / self.ceilings.device_bytes)

    def _products(self) -> list[float]:
        """Each layer's multiply-adds for one node."""
        settings = self.footprint.settings
        widths = [self.footprint.stored_per_row or self.footprint.features, *settings.hidden, settings.latent]
        return [inputs * outputs for inputs, outputs in pairwise(widths)]

    def _flow_operations(self) -> int:
        """Forward, for one node: a layer moves and squares each coordinate, and works out two factors."""
        return self.footprint.classes * self.footprint.settings.flow_layers * (4 * self.footprint.settings.latent + 12)

    def _diffused_entries(self, rows: int) -> int:
        settings = self.footprint.settings
        return rows * settings.top_k if settings.operator == "push" else settings.power_steps * self.footprint.edge_ends
