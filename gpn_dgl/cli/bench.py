"""The `bench` commands."""

from argparse import Namespace
from functools import partial
from typing import Any

import torch

from gpn_dgl.bench.graphs import write_generated
from gpn_dgl.bench.machine import cores
from gpn_dgl.bench.results import run_benchmark
from gpn_dgl.bench.scaling import measure_scaling
from gpn_dgl.bench.stages import measure_stages
from gpn_dgl.bench.workspace import Request
from gpn_dgl.cli.bench_flags import worker_counts
from gpn_dgl.errors import GpnError
from gpn_dgl.parallel.group import resolve_device
from gpn_dgl.parallel.ranks import launched_rank


def bench(options: Namespace, choices: dict[str, Any]) -> str:
    if (rank := launched_rank()) and rank.size > 1:
        raise GpnError("bench starts its own workers; run it once, without srun or torchrun, or use `gpn-dgl submit`")
    out = options.out.expanduser()
    if options.benchmark == "graph":
        if out.exists() or out.suffix.lower() not in (".npz", ""):
            raise GpnError(f"cannot write the graph to {out}: it must be a new file that ends in .npz, or a new folder")
        write_generated(options.data, options.scale, options.graph_seed, out)
        return f"Wrote {options.data} to {out}"

    if options.benchmark == "stages":
        threads = torch.get_num_threads()
        measure = partial(measure_stages, chosen_peers=options.peers, shards=options.shards)
    else:
        on_gpus = resolve_device(choices.get("device", "auto")) == "cuda"
        most = torch.cuda.device_count() if on_gpus else cores()
        counts = worker_counts(options.counts, most)
        threads = max(1, cores() // max(counts)) if on_gpus else 1
        if options.only not in (None, *counts):
            raise GpnError(f"--only {options.only} is not among the numbers of workers, {counts}")
        measure = partial(measure_scaling, modes=options.modes, counts=counts, only=options.only)
    request = Request(
        options.data, choices, options.runs, options.threads or threads, options.scale, options.graph_seed
    )
    return f"{run_benchmark(options.benchmark, measure, request, out)}\nThe table, a plot and JSON are in {out}"
