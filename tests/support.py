"""Small graphs, and short ways to train on them."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import gpn_dgl
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.trainer import Trainer

DISTRIBUTED = Path(__file__).parents[1] / "distributed"
STORED = Path(__file__).parent / "stored"

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def arrays(nodes=120, classes=3, features=8, degree=3, seed=0):
    """The contents of an `.npz` file: a learnable graph, with a third of its nodes in each set."""
    rng = np.random.default_rng(seed)
    y = np.arange(nodes) % classes
    source = rng.integers(nodes, size=nodes * degree)
    alike = (source + classes * rng.integers(1, nodes, size=len(source))) % (nodes // classes * classes)
    target = np.where(rng.random(len(source)) < 0.8, alike, rng.integers(nodes, size=len(source)))
    x = (rng.normal(size=(classes, features))[y] + rng.normal(size=(nodes, features))).astype(np.float32)
    sets = (np.sort(part) for part in np.array_split(rng.permutation(nodes), 3))
    split = dict(zip(["train_idx", "valid_idx", "test_idx"], sets, strict=True))
    return {"edge_index": np.stack([source, target]), "x": x, "y": y, **split}


def graph_of(content):
    sets = (content.get(f"{role}_idx") for role in ("train", "valid", "test"))
    return gpn_dgl.Graph.from_arrays(content["edge_index"], content["x"], content.get("y"), *sets)


def frames(nodes=120, **sizes):
    """The graph of `arrays` as a table of nodes and one of edges, with ids and labels that are text."""
    content = arrays(nodes, **sizes)
    ids, split = np.array([f"n{number}" for number in range(nodes)]), np.empty(nodes, object)
    for role in ("train", "valid", "test"):
        split[content[f"{role}_idx"]] = role
    features = {f"x{place}": column for place, column in enumerate(content["x"].T)}
    table = pd.DataFrame({"id": ids, "label": [f"class {label}" for label in content["y"]], "split": split, **features})
    return table, pd.DataFrame(ids[content["edge_index"].T], columns=["src", "dst"])


def written(folder, nodes, edges):
    """Frames or text, as a folder of CSV files."""
    folder.mkdir(exist_ok=True)
    for name, table in (("nodes", nodes), ("edges", edges)):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (folder / f"{name}.csv").write_bytes(text.encode())
    return folder


def saved(path, content):
    np.savez(path, **content)
    return path


def fit(data, out=None, **settings):
    data = graph_of(data) if isinstance(data, dict) else data
    return gpn_dgl.fit(data, out, **{"epochs": 10, "device": "cpu", "progress": False, **settings})


@contextmanager
def during_steps(actions):
    """Calls each action with the trainer, just before the step that is its key. Yields the steps taken."""
    step, taken = Trainer.step, []

    def watched(trainer, *arguments, **options):
        taken.append(trainer.state.progress.step + 1)
        if action := actions.get(taken[-1]):
            action(trainer)
        return step(trainer, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", watched)
        yield taken


def probabilities(predictions):
    return predictions.filter(regex="^p_").to_numpy()


def assert_same_result(first, second):
    np.testing.assert_allclose(probabilities(first.predict()), probabilities(second.predict()), atol=1e-3, rtol=0)


def assert_same_graph(first, second):
    np.testing.assert_array_equal(first.topology.adjacency().toarray(), second.topology.adjacency().toarray())
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.roles, second.roles)
    assert (first.features != second.features).sum() == 0
    assert first.fingerprint() == second.fingerprint()


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def until(condition, seconds=120):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def slurm_task(rank):
    """The process of the job that runs in the current folder."""
    here = [process for process in psutil.process_iter(["cwd", "environ"]) if process.info["cwd"] == str(Path.cwd())]
    (task,) = [
        process
        for process in here
        if "SLURM_STEP_NUM_TASKS" in (variables := process.info["environ"] or {})
        and variables["SLURM_PROCID"] == str(rank)
    ]
    return task


def epochs_logged(run):
    return RunFolder(run).epochs_logged


def assert_identical(run, other):
    assert gpn_dgl.load(run).predict().equals(gpn_dgl.load(other).predict())
    assert (run / "log.jsonl").read_text() == (other / "log.jsonl").read_text()


def log_of(model):
    return [json.loads(line) for line in (model.path / "log.jsonl").read_text().splitlines()]
