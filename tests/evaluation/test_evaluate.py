import json
from pathlib import Path

import numpy as np
import pytest

import gpn_dgl
from gpn_dgl.cli import main
from gpn_dgl.evaluation import experiments
from tests.support import arrays, fit, saved

QUICK = {"epochs": 10, "device": "cpu", "splits": 2, "methods": "gpn,gcn", "experiments": "clean"}


@pytest.fixture(autouse=True)
def in_a_folder_with_a_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("g.npz", {name: value for name, value in arrays(600, features=24).items() if not name.endswith("_idx")})


def evaluate(out="out", data="g.npz", **options):
    return gpn_dgl.evaluate(data, out, **QUICK | options)["results"]


def test_the_command_writes_tables_json_and_pictures(capsys):
    assert main(["evaluate", "g.npz", "--out", "out", "--splits=1", "--epochs=30", "--methods", "MLP, gpn"]) == 0
    results, table = json.loads(Path("out/results.json").read_text())["results"], Path("out/table.md").read_text()
    assert table in capsys.readouterr().out
    assert table.count("| gpn ") == table.count("## ") == 9
    assert f"{100 * results['left-out']['gpn']['epistemic_auroc']['mean']:.1f}" in table
    assert all(Path("out", name).read_bytes().startswith(b"\x89PNG") for name in ("shifts.png", "latent.png"))

    def accuracy(condition, method):
        return results[condition][method]["accuracy"]["mean"]

    assert results["dice 0.75"]["gpn"]["nll"]["mean"] > results["dice 0"]["gpn"]["nll"]["mean"]
    assert results["dice 0"]["gpn"]["nll"] == results["clean"]["gpn"]["nll"]
    assert accuracy("dice 0.75", "mlp") == accuracy("clean", "mlp") > accuracy("normal 0.5", "mlp") + 0.1
    assert results["normal 0.5"]["mlp"]["others_lose"]["mean"] == 0
    for condition in ("normal single", "normal 0.1"):
        assert results[condition]["gpn"]["epistemic_features_auroc"]["mean"] > 0.95


def test_gpn_gets_the_figures_that_train_gets():
    clean = evaluate(first_split=3)["clean"]["gpn"]
    runs = [fit("g.npz", seed=split, split_seed=split).metrics["test"] for split in (3, 4)]
    for name in ("accuracy", "ece", "nll", "brier", "set_coverage", "set_size"):
        values = [run[name] for run in runs]
        assert clean[name] == pytest.approx(
            {"mean": np.mean(values), "std": np.std(values, ddof=1), "runs": 2}, abs=1e-5
        )


def test_it_resumes_and_adds_only_what_is_missing(monkeypatch):
    whole, done = evaluate("whole"), []

    def interrupted_once(trial, method):
        done.append((trial.split, method))
        if len(done) == 3:
            raise KeyboardInterrupt
        return experiments.clean(trial, method)

    monkeypatch.setitem(experiments.RUN, "clean", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        evaluate()
    assert evaluate() == whole
    assert list(evaluate(methods="mlp", splits=1)["clean"]) == ["gpn", "mlp", "gcn"]
    assert done == [(0, "gpn"), (0, "gcn"), (1, "gpn"), (1, "gpn"), (1, "gcn"), (0, "mlp")]


def test_two_workers_share_the_trials():
    shared, alone = (evaluate(f"out-{workers}", workers=workers, seeds=2, splits=1) for workers in (2, 1))
    for method in ("gpn", "gcn"):
        assert shared["clean"][method]["nll"] == pytest.approx(alone["clean"][method]["nll"], abs=1e-4)
        assert alone["clean"][method]["nll"]["std"] > 0


def test_two_classes_get_a_class_auroc_and_leave_none_out():
    results = evaluate(data=saved("two.npz", arrays(classes=2)), experiments="clean,left-out", splits=1)
    assert "left-out" not in results
    assert results["clean"]["gpn"]["class_auroc"]["mean"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "gpn,gat"}, "methods must be all, or some of gpn, paper"),
        ({"seed": 1}, "evaluate varies seed itself"),
        ({"left_out": 2}, "cannot leave out 2 of the 3 classes"),
        ({"split": 2}, "did you mean 'splits'"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(options, message):
    with pytest.raises(gpn_dgl.GpnError, match=message):
        evaluate(**options)
    assert not Path("out").exists()


def test_a_folder_takes_only_records_that_can_be_compared():
    evaluate(splits=1)
    with pytest.raises(gpn_dgl.GpnError, match="with latent 16, not 8"):
        evaluate(latent=8)
    evaluate(splits=1, methods="postnet", paper_preset="paper-amazon")
    with pytest.raises(gpn_dgl.GpnError, match="with paper_preset paper-amazon, not paper"):
        evaluate(methods="paper")
    with pytest.raises(gpn_dgl.GpnError, match="with other data"):
        evaluate(data=saved("other.npz", arrays()))
    with pytest.raises(gpn_dgl.GpnError, match="neither empty nor an evaluation"):
        evaluate("out/records")
    next(Path("out").glob("records/*/gcn*")).write_text("{")
    with pytest.raises(gpn_dgl.GpnError, match=r"gcn_clean\.json.*Delete it"):
        evaluate(splits=1)
