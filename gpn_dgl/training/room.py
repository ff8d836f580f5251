"""How much memory each worker may fill on its device. The leader's host and GPU stand for all."""

import math

import torch

from gpn_dgl.errors import GpnError
from gpn_dgl.memory import GIB, free_host_memory, in_words, require_host_memory
from gpn_dgl.parallel.team import Team
from gpn_dgl.training.footprint import Footprint

_PROGRAM_BYTES = 0.5 * GIB  # a worker's libraries, or its context on a GPU
_STAGED_BYTES = 2 * GIB  # at most, of a block on its way to or from a GPU
_USABLE_SHARE = 0.85
_BOOKKEEPING_PER_NODE = 32  # degrees, owners, positions and roles of the whole graph
_OFFSET, _NODE_ID, _END_DEGREE, _WEIGHT = 8, 4, 2, 4


def room_for_each_worker(footprint: Footprint, team: Team, limit_gib: float) -> float:
    """In bytes. A `limit_gib` of 0 is none."""
    workers, on_gpus = team.workers_on_this_host, team.group.device.type == "cuda"
    held = _BOOKKEEPING_PER_NODE * footprint.nodes + _PROGRAM_BYTES * team.launches
    held += min(_STAGED_BYTES, footprint.own_nodes * footprint.block_row) if on_gpus else 0
    pushing = _beside_edges(footprint) if footprint.settings.operator == "push" else 0  # the rest is mapped
    work = f"handling this graph with {workers} worker(s) on one host"
    require_host_memory(workers * (held + pushing), work, "fewer workers on each host would help")
    free = _free_on_a_gpu(footprint, team) if on_gpus else free_host_memory() / workers - held
    return min(_USABLE_SHARE * free, limit_gib * GIB or math.inf)


def _beside_edges(footprint: Footprint) -> int:
    """What push keeps."""
    return (_END_DEGREE + _WEIGHT * footprint.weighted) * footprint.edge_ends


def _free_on_a_gpu(footprint: Footprint, team: Team) -> float:
    device = team.group.device
    if team.launches:  # asking what is free would leave this process a context on the workers' GPU
        free = torch.cuda.get_device_properties(device).total_memory
    else:
        free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
        free -= torch.cuda.memory_allocated(device)
    sharers = 1 if team.group.has_own_gpus else math.ceil(team.workers_on_this_host / torch.cuda.device_count())
    own = free / sharers - _PROGRAM_BYTES
    topology = _NODE_ID * footprint.edge_ends + _beside_edges(footprint) + _OFFSET * footprint.nodes
    if footprint.settings.operator == "push" and topology > _USABLE_SHARE * own:
        raise GpnError(
            f"push needs the graph's {in_words(topology)} of edges on each worker's GPU, where a worker has "
            f"{in_words(own)}; a larger GPU or device cpu would help"
        )
    return own
