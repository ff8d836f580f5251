import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml

from gpn_dgl.cli import main
from gpn_dgl.settings import FIELDS
from tests.support import arrays, python, saved


@pytest.fixture(autouse=True)
def in_a_folder_with_a_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("g.npz", arrays())


def run(command):
    try:
        return main(command.split())
    except SystemExit as stop:
        return stop.code


def test_prepare_train_and_predict(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("epochs: 50\nlatent: 6\n")
    assert run("prepare g.npz --out shards --shards 2") == 0
    assert run("train shards --out run --config mine.yaml --epochs 3 --device cpu") == 0
    summary = capsys.readouterr().out
    assert run("predict run --out same.parquet") == 0
    assert run("predict run --out again.csv g.npz --device cpu") == 0

    config = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
    assert (config["epochs"], config["latent"], config["scaling"], config["precision"]) == (3, 6, "standard", "float32")
    timing = json.loads((tmp_path / "run/metrics.json").read_text())["timing"]
    assert list(timing) == ["step_s", "predict_s", "ppr_s", "total_s"]
    stored = pd.read_parquet("run/predictions.parquet")
    assert re.search(rf"Least evidence.*\n.*\n +{stored.evidence.idxmin()} ", summary)
    assert pd.read_parquet("same.parquet").equals(stored)
    np.testing.assert_allclose(pd.read_csv("again.csv"), stored, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full((120, 2), np.nan)}, "feature 0 of node 0 is NaN"),
        ({"x": np.full((120, 2), np.inf)}, "feature 0 of node 0 is infinite"),
        ({"edge_index": [[0, 0, 0], [1, 2, 500]]}, "edge 2 names node 500, which is out of range"),
        ({"train_idx": []}, "the training set is empty"),
        ({"y": np.full(120, -1)}, "the training set is empty: no node has a label"),
        ({"y": np.zeros(120)}, "at least two classes"),
        ({"valid_idx": arrays()["train_idx"]}, "the training and validation sets overlap"),
    ],
)
def test_bad_data_gets_one_line_and_leaves_no_run(tmp_path, capsys, change, message):
    saved("bad.npz", arrays() | change)
    assert run("train bad.npz --out run --quiet") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train g.npz --out run --epoch 3", "unknown argument --epoch; did you mean '--epochs'"),
        ("train g.npz --out run --workers -1", "workers must be a whole number"),
        ("train g.npz --out run --config none.yaml", "none.yaml is missing"),
        ("train g.npz --out g.npz", "neither empty nor a run"),
        ("train g.npz --out g.npz/run", "Not a directory"),
        ("prepare g.npz --out shards --shards 0", "--shards: must be a whole number from 1"),
        ("predict nowhere --out p.csv", "nowhere is not a run"),
    ],
)
def test_a_bad_command_names_the_cause(capsys, command, message):
    assert run(command) in (1, 2)
    assert message in capsys.readouterr().err


def test_predict_spares_the_run_and_the_data(capsys):
    assert run("train g.npz --out run --epochs 1 --quiet") == 0
    assert capsys.readouterr() == ("", "")
    assert run("predict run g.npz --out run/predictions.parquet") == run("predict run --out g.npz") == 1
    assert re.search(r"belongs to the run.*\n.*ends in \.parquet or \.csv", capsys.readouterr().err)


def test_the_real_command_fails_without_a_traceback(tmp_path):
    (tmp_path / "cut.npz").write_bytes((tmp_path / "g.npz").read_bytes()[:2000])
    result = python("-m", "gpn_dgl", "train", "cut.npz", "--out", "run", "--workers", 2)
    assert result.returncode == 1
    assert re.fullmatch("gpn-dgl: error: cannot read cut.npz: it is truncated.*\n", result.stderr)


def test_help_shows_every_default_without_importing_torch():
    result = python("-X", "importtime", "-m", "gpn_dgl", "train", "--help")
    text = " ".join(result.stdout.split())
    assert text.partition(" run: ")[2].count("(default: ") == len(FIELDS)
    assert "entries kept in each row (default: 32)" in text
    assert "torch" not in result.stderr
