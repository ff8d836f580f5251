"""A safetensors file with a versioned header and a digest, as models and checkpoints are stored."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from gpn_dgl.arrays import fingerprint
from gpn_dgl.errors import DamagedFile, reading
from gpn_dgl.files import Format

_HEADER = "gpn-dgl"


def packed_tensors(kind: Format, info: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return save(tensors, {_HEADER: kind.dumps(info | {"digest": _digest(info, tensors)})})


def read_tensors(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with reading(path), safe_open(path, "pt") as file:
        names = file.keys()
        info, tensors = (
            kind.loads(file.metadata()[_HEADER], path),
            {name: file.get_tensor(name).clone() for name in names},
        )
        if (digest := info.pop("digest", None)) and digest != _digest(info, tensors):
            raise DamagedFile(f"{path} is damaged: its content does not match its digest")
    return info, tensors


def _digest(info: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    names = sorted(tensors)
    return fingerprint(json.dumps(info), names, *(tensors[name].numpy() for name in names))


def with_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix(f"{prefix}."): tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")
    }
