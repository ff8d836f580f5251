"""What a run keeps about each node, so that it can explain and report without the data."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from gpn_dgl.arrays import ArrayFolder, sample_of
from gpn_dgl.data.ids import id_parts
from gpn_dgl.data.shards import Shards
from gpn_dgl.data.targets import Targets
from gpn_dgl.drafts import Draft
from gpn_dgl.errors import advising
from gpn_dgl.files import Format, remove
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.share import Share

NODES = Format("gpn-dgl-nodes", 1)
_PICTURED_NODES = 2000


def pictured_nodes(nodes: int) -> np.ndarray:
    return sample_of(np.arange(nodes), _PICTURED_NODES)


@dataclass(frozen=True, eq=False)
class LatentSample:
    nodes: np.ndarray
    points: np.ndarray

    @classmethod
    @torch.no_grad()
    def on_leader(cls, share: Share) -> "LatentSample":
        nodes = pictured_nodes(len(share.placement.owner))
        own = nodes[share.placement.owns(nodes)]
        points = share.model.network.encoder(share.inputs(share.rows(own))[0])
        return cls(nodes, *share.placement.group.collect(own, points.cpu().numpy()))


@contextmanager
def recording_nodes(run: RunFolder, shards: Shards, targets: Targets, latent: LatentSample) -> Iterator[Draft]:
    """The caller adds the nodes' own pseudo-counts as `counts`, in order."""
    remove(run.nodes)
    draft = Draft(run.nodes, key=uuid.uuid4().hex)  # what a killed job began is of no use
    draft.info = {"topology_fingerprint": shards.info["topology_fingerprint"]}
    known = {"labels": shards.labels, "roles": targets.roles, "latent_nodes": latent.nodes, "latent": latent.points}
    draft.add(shards.topology.arrays | id_parts(shards.ids) | known)
    yield draft
    draft.finish(NODES)


def recorded_nodes(run: RunFolder) -> ArrayFolder | None:
    """None for a run from a release that kept none."""
    with advising(f"Delete {run.nodes}, and give explain the data"):
        return ArrayFolder.open(run.nodes, NODES) if run.nodes.exists() else None
