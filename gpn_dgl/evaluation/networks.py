"""The baselines' networks. Each has a first half that sees one node at a time, and a second that uses the graph."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from dgl import DGLGraph
from dgl.nn import GraphConv
from torch import Tensor, nn

from gpn_dgl.kernels.activation import relu_dropout_
from gpn_dgl.model.encoder import Encoder


class APPNP(nn.Module):
    """Gasteiger, Bojchevski and Günnemann 2019. With no `steps`, it is a plain MLP."""

    def __init__(self, widths: Sequence[int], dropout: float, teleport: float, steps: int) -> None:
        super().__init__()
        self.encoder, self._teleport, self._steps = Encoder(widths, dropout), teleport, steps
        # DGL's APPNPConv multiplies by edge weights even when all are 1, which takes several times as long.
        self.spread = GraphConv(widths[-1], widths[-1], weight=False, bias=False, allow_zero_in_degree=True)

    def forward(self, encoded: Tensor, graph: DGLGraph) -> Tensor:
        logits = encoded
        for _ in range(self._steps):
            logits = self.spread(graph, logits).lerp(encoded, self._teleport)
        return logits


class GCN(nn.Module):
    """Kipf and Welling 2017. The first layer's weights stand apart, as its input may be sparse."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.encoder, self._dropout = Encoder(widths[:2], 0.0), dropout
        self.first = GraphConv(widths[1], widths[1], weight=False, allow_zero_in_degree=True)
        self.others = nn.ModuleList(GraphConv(*pair, allow_zero_in_degree=True) for pair in pairwise(widths[1:]))

    def forward(self, encoded: Tensor, graph: DGLGraph) -> Tensor:
        key = int(torch.randint(2**30, ())) if self.training else None
        return self.after_first(self.first(graph, encoded), graph, key)

    def after_first(self, values: Tensor, graph: DGLGraph, dropout_key: int | None) -> Tensor:
        """It overwrites `values`."""
        ids, rate = torch.arange(len(values), dtype=torch.int32), 0.0 if dropout_key is None else self._dropout
        for depth, layer in enumerate(self.others):
            values = relu_dropout_(values, ids, hash((dropout_key or 0, depth)) % 2**31, rate)
            values = layer(graph, values / (1 - rate))
        return values
