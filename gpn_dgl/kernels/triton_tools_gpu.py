"""What the Triton kernels need in order to run both on a GPU and in Triton's interpreter."""

from collections.abc import Callable
from typing import Any

import torch
import triton

ONE_WARP = {"num_warps": 1, "enable_fp_fusion": True}

_INTERPRETED_PROGRAMS = 3


def device_function(function: Callable[..., Any]) -> Any:
    """Makes plain arithmetic callable from a kernel. The interpreter calls it as it is."""
    return function if triton.knobs.runtime.interpret else triton.jit(function)


def resident_programs(device: torch.device, per_multiprocessor: int) -> int:
    """How many programs fill the GPU, for kernels whose programs each loop over many pieces of work."""
    if device.type != "cuda":
        return _INTERPRETED_PROGRAMS
    return per_multiprocessor * torch.cuda.get_device_properties(device).multi_processor_count
