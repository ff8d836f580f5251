"""The multi-layer perceptron that maps each node's features to the latent space."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor, nn

from gpn_dgl.data.features import Features, as_array
from gpn_dgl.kernels.activation import relu_dropout_
from gpn_dgl.kernels.affine import affine
from gpn_dgl.kernels.sparse import SparseMatrix

Inputs: TypeAlias = Tensor | SparseMatrix

CPU_BLOCK_ROWS = 4096  # a block's activations stay in cache from one layer to the next


def as_inputs(features: Features, device: torch.device, dtype: torch.dtype = torch.float32) -> Inputs:
    features = as_array(features)
    if isinstance(features, np.ndarray):
        return torch.from_numpy(features).to(device, dtype)
    return SparseMatrix(features, device)


class Noise(NamedTuple):
    """Fixes the dropout masks: a node's masks depend only on its id and the key."""

    node_ids: Tensor
    key: int


class Encoder(nn.Module):
    """ReLU and dropout follow each hidden layer. Dense inputs are encoded in their own dtype."""

    def __init__(self, widths: Sequence[int], dropout: float, input_dropout: float = 0.0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.dropout, self.input_dropout = dropout, input_dropout

    def lay_out_for_sparse_inputs(self) -> None:
        """Stores the first layer feature by feature, as the sparse product reads it. Each pass would otherwise
        transpose it and its gradient, which for wide features takes longer than the product.
        """
        weight = cast(nn.Linear, self.layers[0]).weight
        weight.data = weight.data.T.contiguous().T

    def forward(self, inputs: Inputs, noise: Noise | None = None) -> Tensor:
        if isinstance(inputs, Tensor) and not inputs.is_floating_point():
            inputs = inputs.float()
        rate, input_rate = (self.dropout, self.input_dropout) if self.training else (0.0, 0.0)
        if noise is None:
            ids = torch.arange(inputs.shape[0], dtype=torch.int32, device=inputs.device)
            noise = Noise(ids, int(torch.randint(2**31, ())) if rate or input_rate else 0)
        # Dropout's 1/(1 - rate) goes into the next layer's weights, which are far smaller than the activations.
        first, *others = cast(Sequence[nn.Linear], self.layers)
        scales = _column_mask(first.in_features, input_rate, noise.key).to(inputs.device) if input_rate else None
        later = [(layer.weight / (1 - rate), layer.bias) for layer in others]
        if isinstance(inputs, SparseMatrix):
            return _later_layers(inputs.times(first.weight.T, scales) + first.bias, later, noise, rate)
        weight = first.weight if scales is None else first.weight * scales
        if inputs.is_cuda:
            return _later_layers(affine(inputs, weight, first.bias), later, noise, rate)
        blocks = [
            _later_layers(affine(block, weight, first.bias), later, Noise(ids, noise.key), rate)
            for block, ids in zip(inputs.split(CPU_BLOCK_ROWS), noise.node_ids.split(CPU_BLOCK_ROWS), strict=True)
        ]
        return torch.cat(blocks)


def _column_mask(columns: int, rate: float, key: int) -> Tensor:
    """Input dropout with one mask for all nodes. It goes into the weights, and leaves the features as they are."""
    return (torch.rand(columns, generator=torch.Generator().manual_seed(key % 2**63)) >= rate) / (1 - rate)


def _later_layers(values: Tensor, parameters: Sequence[tuple[Tensor, Tensor]], noise: Noise, rate: float) -> Tensor:
    """`affine` casts the weights for each block, so that the blocks' gradients add up in float32."""
    for depth, (weight, bias) in enumerate(parameters):
        layer_key = hash((noise.key, depth)) % 2**31  # tuples of integers hash alike in every process
        values = affine(relu_dropout_(values, noise.node_ids, layer_key, rate), weight, bias)
    return values.float()
