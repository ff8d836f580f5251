"""Jobs for the tests' workers, which import them by name."""

import os
import signal

import numpy as np
import torch

from gpn_dgl import FeatureScaling, GpnError
from gpn_dgl.data.split import Role
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.parallel.operators import build_operator
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.share import Batches, Share
from gpn_dgl.training.trainer import Trainer


def gradients(graph, owner, all_settings, group):
    """For each of the settings: the initial weights, and the gradient of the first batch."""
    targets, placement = Targets.from_labels(graph.labels, graph.roles, 0), ShardPlacement(group, owner)
    results = []
    for settings in all_settings:
        network = seeded_network(graph.features.shape[1], targets.class_counts, settings)
        model = Trained(network, FeatureScaling("none"), targets.classes, settings)
        operator = build_operator(graph.topology, graph.topology.fingerprint, settings, group).operator
        share = Share(placement, graph.features[placement.nodes], operator, model)
        batches = Batches(share, targets.seen(Role.TRAIN), targets.index, settings.batch_size, torch.float32)
        Trainer(share, targets).backward(next(batches.one_pass()))
        results.append((network.state_dict(), {name: value.grad for name, value in network.named_parameters()}))
    return results


def fail_on_one_worker(how, pid_folder, group):
    (pid_folder / str(os.getpid())).touch()
    group.total(0)
    if group.rank == 1:
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise GpnError("the first cause") if how == "refused" else np.linalg.LinAlgError("a fault")
    group.total(0)
