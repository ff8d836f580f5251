"""Times work, and reads the peak memory of the process that did it."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from gpn_dgl.memory import GIB

OURS = "gpn-dgl"

_LEAST_S = 1.0  # quick work is repeated for this long
_MOST_S = 30.0  # slow work is not repeated after this


@dataclass
class Measurement:
    stage: str
    program: str
    seconds: list[float]
    precision: str | None = None
    peak_gib: dict[str, float] = field(default_factory=dict)
    floor_s: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


def spread(samples: list[float]) -> dict[str, Any]:
    return {"median": statistics.median(samples), "min": min(samples), "max": max(samples), "runs": len(samples)}


def clocked(work: Callable[[], object], device: torch.device | None = None) -> float:
    start = time.perf_counter()
    work()
    if device and device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def repeated(once: Callable[[], float], runs: int) -> list[float]:
    """The seconds that `once` returns. The first run only warms up, unless it uses all the time there is."""
    samples, start = [once()], time.perf_counter()
    if samples[0] > _MOST_S:
        return samples
    while (spent := time.perf_counter() - start) < _MOST_S and (len(samples) <= runs or spent < _LEAST_S):
        samples.append(once())
    return samples[1:]


def resident_gib(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / GIB


def peak_gib(device: torch.device | None = None) -> dict[str, float]:
    """Since the process began. On the host, the libraries and the mapped files that were read count too."""
    peaks = {"host": resident_gib(resource.getrusage(resource.RUSAGE_SELF))}
    if device and device.type == "cuda":
        peaks["gpu"] = torch.cuda.max_memory_allocated(device) / GIB
    return peaks
