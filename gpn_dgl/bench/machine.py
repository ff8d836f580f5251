"""The hardware, the versions, and the most that this machine was seen to do."""

import os
import platform
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions
from typing import Any

import psutil
import torch

from gpn_dgl import __version__
from gpn_dgl.bench.measure import clocked, repeated
from gpn_dgl.kernels.affine import affine, has_bfloat16
from gpn_dgl.memory import GIB
from gpn_dgl.parallel.group import Group

_PACKAGES = {"dgl", "numba", "numpy", "scipy", "torch", "torch-geometric", "triton"}
_MATRIX_WIDTH = {"cpu": 1024, "cuda": 8192}
_COPIED_VALUES = 1 << 27  # far more than any cache holds


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(psutil.cpu_count()))


def cores() -> int:
    return len(usable_cores())


def description() -> dict[str, Any]:
    installed = {package.name.lower().replace("_", "-"): package.version for package in distributions()}
    return {
        "hardware": {
            "cpu": torch.cpu.get_capabilities().get("cpu_name"),
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "cores": cores(),
            "memory_gib": psutil.virtual_memory().total / GIB,
            "gpus": [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())],
            "system": platform.system(),
            "torch_huge_pages": os.environ.get("THP_MEM_ALLOC_ENABLE") == "1",
        },
        "versions": {"gpn-dgl": __version__, "python": platform.python_version()}
        | {name: installed.get(name) for name in sorted(_PACKAGES)},
    }


@dataclass(frozen=True)
class Ceilings:
    """Per second, at best: the operations of a large matrix product, and the bytes read and written by a large copy."""

    operations: dict[str, float]  # by precision
    device_bytes: float
    host_bytes: float

    @classmethod
    def measured(cls, group: Group) -> "Ceilings":
        device, width = group.device, _MATRIX_WIDTH[group.device.type]
        operations = {}
        for precision in ("float32", "bfloat16"):
            dtype = torch.bfloat16 if precision == "bfloat16" and has_bfloat16(device) else torch.float32
            inputs = (
                torch.rand(shape, device=device, dtype=dtype) for shape in [(4096, width), (width, width), (width,)]
            )
            operations[precision] = (
                2 * 4096 * width**2 / min(repeated(partial(clocked, partial(affine, *inputs), device), 3))
            )
        return cls(operations, _bandwidth(device), _bandwidth(torch.device("cpu")))


def _bandwidth(device: torch.device) -> float:
    source, target = torch.ones(2, _COPIED_VALUES, device=device)
    return 2 * source.nbytes / min(repeated(lambda: clocked(lambda: target.copy_(source), device), 3))
