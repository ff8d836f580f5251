"""Compiles every Triton kernel for sm_90, which needs no GPU, and prints each one's name."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gpn_dgl.kernels import activation_gpu, flow_gpu, push_gpu
from gpn_dgl.kernels.push import Table


def build(kernel, constants, warps=4, **types):
    signature = {name: "constexpr" if name in constants else types.get(name, "*fp32") for name in kernel.arg_names}
    source = ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})
    assert compiled.asm["cubin"]
    print(compiled.name)
    return compiled


def main():
    for shape in [(16, 40, 10), (1, 1, 1), (129, 3, 6)]:
        build(flow_gpu.forward_kernel, flow_gpu.sizes(*shape), warps=1, nodes="i32")
        build(flow_gpu.backward_kernel, flow_gpu.sizes(*shape), warps=1, nodes="i32")
    for values, width in [("*fp32", 37), ("*bf16", 256)]:
        scalars = dict.fromkeys(["key", "threshold", "nodes"], "i32")
        build(
            activation_gpu.relu_dropout_kernel, activation_gpu.sizes(width), values=values, node_ids="*i32", **scalars
        )
    for top_k, nodes, weighted in [(1, 10, False), (32, 10**8, False), (100, 10**8, True)]:
        ids = dict.fromkeys(["indices", "sources", "tenants", "lists", "nodes"], "*i32")
        scalars = {"teleport": "fp32", **dict.fromkeys(["slots", "capacity", "rows"], "i32")}
        constants = push_gpu.sizes(top_k, Table.of(30_000, nodes)) | ({} if weighted else {"relative": None})
        build(push_gpu.push_kernel, constants, warps=1, indptr="*i64", end_degrees="*i16", **ids, **scalars)


if __name__ == "__main__":
    main()
