"""For each operation: a numba kernel (`*_cpu`), a Triton kernel (`*_gpu`) and one function in front of both."""
