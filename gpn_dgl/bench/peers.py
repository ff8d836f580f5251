"""The programs that ours is compared with. Each function runs in a process of its own."""

import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp
import torch
from pyarrow import csv, parquet

from gpn_dgl.bench import plain
from gpn_dgl.bench.measure import Measurement, clocked, peak_gib, repeated
from gpn_dgl.bench.own_stages import push_errors, sampled_rows
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.data.features import dense
from gpn_dgl.data.read import read_graph
from gpn_dgl.data.split import Role
from gpn_dgl.data.tables.source import PARQUET_ENDINGS, as_tables
from gpn_dgl.data.targets import Targets
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.kernels.backend import match_torch_threads
from gpn_dgl.memory import require_host_memory
from gpn_dgl.parallel.group import Group
from gpn_dgl.parallel.partition import metis_partition, partition_report
from gpn_dgl.training.footprint import Footprint

# Measured, so that a peer is skipped rather than killed along with whatever else runs on the host.
_PLAIN_BYTES_PER_FLOW_VALUE = {"compiled": 6, "eager": 10}
_METIS_BYTES_PER_EDGE_END = 110
_PYG_BYTES_PER_ROW_TIMES_EPSILON = 0.6


def write_plain_file(data: str, footprint: Footprint, file: Path) -> None:
    """The graph as the baseline reads it, with dense features."""
    _require_room(4 * footprint.nodes * footprint.features)
    graph = read_graph(data)
    targets = Targets.from_labels(graph.labels, graph.roles, footprint.settings.split_seed, graph.schema)
    edges, train = np.stack(sp.triu(graph.topology.adjacency(), 1).nonzero()), targets.seen(Role.TRAIN)
    np.savez(file, edges=edges, x=dense(graph.features), train=train, y=targets.index[train].astype(np.int64))


def bare_parse(space: Workspace, data: str) -> list[Measurement]:
    """pyarrow's defaults, on the tables of a folder. Other data has no such peer."""
    if not (tables := as_tables(data)):
        return []

    def parsed(file: Path) -> object:
        if file.suffix.lower() in PARQUET_ENDINGS:
            return parquet.read_table(file)
        return csv.read_csv(
            file, parse_options=csv.ParseOptions(delimiter="," if ".csv" in file.name.lower() else "\t")
        )

    with reading(data):
        seconds = repeated(lambda: clocked(lambda: list(map(parsed, tables.located()[:2]))), space.request.runs)
    return [Measurement("load", "pyarrow, parsing alone", seconds, None, peak_gib())]


def require_room_for_plain(footprint: Footprint, mode: str, device: str) -> None:
    flow_values = footprint.nodes * footprint.classes * footprint.settings.latent * footprint.settings.flow_layers
    if device == "cpu":
        _require_room(_PLAIN_BYTES_PER_FLOW_VALUE[mode] * flow_values)


def plain_gpn(
    space: Workspace, file: Path, footprint: Footprint, mode: str, epochs: int, group: Group
) -> list[Measurement]:
    """Its whole command is what it took to start, load and compile, and as many epochs as ours trains."""
    settings, device, runs, name = footprint.settings, group.device, space.request.runs, f"plain GPN, {mode}"
    starting = time.time() - psutil.Process().create_time()
    warnings.simplefilter("ignore")
    torch.set_float32_matmul_precision("high")
    loaded = {}

    def load() -> None:
        with np.load(file) as arrays:
            loaded.update({key: torch.as_tensor(arrays[key], device=device) for key in ("x", "y", "train")})
            loaded["adjacency"] = plain.normalised_adjacency(arrays["edges"], footprint.nodes, device)

    loads = repeated(lambda: clocked(load, device), runs)
    loading = Measurement("load", "plain GPN", loads, None, peak_gib(device))
    model = plain.FeatureCounts(footprint.features, loaded["y"].bincount() / len(loaded["y"]), settings).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=settings.learning_rate, fused=True)
    counts, loss = (torch.compile(part, disable=mode == "eager") for part in (model.forward, plain.bayesian_loss))

    def alpha() -> torch.Tensor:
        return 1 + plain.diffuse(loaded["adjacency"], counts(loaded["x"]), settings.teleport)

    def step() -> None:
        optimiser.zero_grad()
        loss(alpha()[loaded["train"]], loaded["y"], settings.entropy_weight).backward()
        optimiser.step()

    first_step, steps = clocked(step, device), repeated(lambda: clocked(step, device), runs)
    model.eval()
    predict = torch.no_grad()(alpha)
    first_prediction, predictions = clocked(predict, device), repeated(lambda: clocked(predict, device), runs)
    epoch = statistics.median(steps) + statistics.median(predictions)
    whole = starting + statistics.median(loads) + first_step + first_prediction + (epochs - 1) * epoch
    precision, peak = "tf32" if device.type == "cuda" else "float32", peak_gib(device)
    return [
        loading,
        Measurement("step", name, steps, precision, peak),
        Measurement("predict", name, predictions, precision, peak),
        Measurement("command", name, [whole], precision, peak, details={"summed_from_parts": True}),
    ]


def get_ppr(space: Workspace, data: str, footprint: Footprint, _: Group) -> list[Measurement]:
    """On the same edges and self-loops, with as many threads. It has no GPU kernel."""
    try:
        from torch_geometric.utils import get_ppr
    except ImportError as error:
        raise GpnError("PyG is not installed; `pip install torch-geometric` adds it") from error
    settings = footprint.settings
    results: list[torch.Tensor] = []
    _require_room(_PYG_BYTES_PER_ROW_TIMES_EPSILON * footprint.nodes / settings.epsilon)
    edges = torch.from_numpy(np.stack(read_graph(data).topology.adjacency().nonzero())).long()
    match_torch_threads()

    def rows(sources: np.ndarray) -> None:
        results[:] = get_ppr(edges, settings.teleport, settings.epsilon, torch.from_numpy(sources), footprint.nodes)

    rows(sample := sampled_rows(footprint.nodes))  # compiles too
    matrix = sp.csr_matrix((results[1].numpy(), tuple(results[0].numpy())), (footprint.nodes,) * 2)
    weights = [np.sort(matrix[source].data) for source in sample]
    errors = push_errors(*np.array([(row.sum(), row[-settings.top_k :].sum()) for row in weights]).T)
    seconds = repeated(lambda: clocked(lambda: rows(np.arange(footprint.nodes))), space.request.runs)
    return [Measurement("push", "PyG get_ppr", seconds, "float64", peak_gib(), details=errors)]


def metis(space: Workspace, data: str, footprint: Footprint, shards: int, _: Group) -> list[Measurement]:
    """The partition alone, without writing it."""
    _require_room(_METIS_BYTES_PER_EDGE_END * footprint.edge_ends)
    graph, owners = read_graph(data), []
    seconds = repeated(lambda: clocked(lambda: owners.append(metis_partition(graph, shards))), space.request.runs)
    details = {"shards": shards, "cut_share": partition_report(graph.topology, owners[-1], shards)["cut_share"]}
    return [Measurement("shard", "METIS alone", seconds, None, peak_gib(), details=details)]


def _require_room(needed: float) -> None:
    require_host_memory(needed, "it", "try a smaller graph")
