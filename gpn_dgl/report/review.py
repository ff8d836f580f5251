"""The nodes that a person should look at first."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpn_dgl.data.id_index import UNKNOWN
from gpn_dgl.data.ids import UNLABELLED, ids_from
from gpn_dgl.data.node_lists import NodeFinder
from gpn_dgl.data.schema import Schema
from gpn_dgl.data.shards import Shards
from gpn_dgl.report.doubts import CAUSES, COLUMNS, Usual, pseudo_counts
from gpn_dgl.training.node_record import recorded_nodes
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained


def review_queue(
    predictions: pa.Table, causes: dict[str, np.ndarray], labels: np.ndarray, schema: Schema, most: int
) -> pa.Table:
    nodes = _order(predictions, causes, labels != UNLABELLED, most)
    doubts = [", ".join(cause for cause, has_it in causes.items() if has_it[node]) for node in nodes]
    table = predictions.take(nodes).add_column(1, "doubts", [pa.array(doubts, pa.string())])
    return table.append_column("label", schema.known_labels(labels[nodes]))


def new_queue(run: RunFolder, shards: Shards, model: Trained, most: int, blocks: Iterator[pa.Table]) -> pa.Table:
    """For new data, from its predictions."""
    predictions = pa.concat_tables(block.select(COLUMNS) for block in blocks)
    causes = Usual.of_run(run, len(model.classes)).causes(predictions, shards.topology.degrees == 1)
    return review_queue(
        predictions, causes, _labels_from_training(run, shards.ids, len(predictions)), model.schema, most
    )


def _labels_from_training(run: RunFolder, ids: pa.Array | None, nodes: int) -> np.ndarray:
    """For the nodes of a new graph that have the id of a labelled one. Mere node numbers identify nothing."""
    if ids is None or not (record := recorded_nodes(run)) or (known := ids_from(record)) is None:
        return np.full(nodes, UNLABELLED)
    places = NodeFinder(known, len(known)).find(ids)
    return np.where(places == UNKNOWN, UNLABELLED, record["labels"][places])


def _order(predictions: pa.Table, causes: dict[str, np.ndarray], is_labelled: np.ndarray, most: int) -> np.ndarray:
    """Unlabelled nodes first. The worst node of each cause in turn; after all those, the least confident."""
    confidence, (counts, own_counts) = predictions["confidence"].to_numpy(), pseudo_counts(predictions, 0)
    worst_first = dict.fromkeys(CAUSES, confidence) | {"odd features": own_counts, "odd neighbours": counts}
    order = []
    for group in (~is_labelled, is_labelled):
        queues = [_least(worst_first[cause], has_it & group, most) for cause, has_it in causes.items()]
        turns = np.concatenate([np.arange(len(queue)) for queue in queues])
        order += [np.concatenate(queues)[np.argsort(turns, kind="stable")], _least(confidence, group, most)]
    return np.array(list(dict.fromkeys(np.concatenate(order)))[:most], np.int64)


def _least(values: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    nodes = np.flatnonzero(among)
    nodes = np.sort(nodes[np.argpartition(values[nodes], most)[:most]]) if len(nodes) > most else nodes
    return nodes[np.argsort(values[nodes], kind="stable")]
