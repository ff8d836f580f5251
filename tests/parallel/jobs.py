"""Jobs for the tests' workers, which import them by name."""

import os
import signal

import numpy as np

from gpn_dgl import FeatureScaling, GpnError
from gpn_dgl.data.targets import Targets
from gpn_dgl.parallel.exchange import ShardPlacement
from gpn_dgl.parallel.operators import build_operator
from gpn_dgl.training.saved import Trained, seeded_network
from gpn_dgl.training.share import Share
from gpn_dgl.training.sizing import Sizes
from gpn_dgl.training.trainer import Trainer


def gradients(graph, owner, all_settings, group):
    """For each of the settings: the initial weights, and the gradient of the first batch."""
    targets, placement = Targets.from_labels(graph.labels, graph.roles, 0), ShardPlacement(group, owner)
    results = []
    for settings in all_settings:
        network = seeded_network(graph.features.shape[1], targets.class_counts, settings)
        model = Trained(network, FeatureScaling("none"), targets.classes, settings)
        ppr = build_operator(graph.topology, graph.topology.fingerprint, settings, group)
        sizes = Sizes(block_rows=8, batch_size=settings.batch_size, resident_rows=8)
        trainer = Trainer(Share(placement, graph.features[placement.nodes], ppr, model, sizes), targets)
        trainer.backward(next(trainer.train.one_pass()))
        results.append((network.state_dict(), {name: value.grad for name, value in network.named_parameters()}))
    return results


def stop_reading_a_stream(error, group):
    def consume(blocks):
        first = next(blocks)
        if error:
            raise error
        return first

    return group.consumed_on_leader((float(group.total(block)) for block in range(1, 5)), consume)


def fail_on_one_worker(how, pid_folder, group):
    (pid_folder / str(os.getpid())).touch()
    group.total(0)
    if group.rank == 1:
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise GpnError("the first cause") if how == "refused" else np.linalg.LinAlgError("a fault")
    group.total(0)
