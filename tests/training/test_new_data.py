"""Users' ids through a whole run, and scoring next week's tables."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest

import gpn_dgl
from gpn_dgl import GpnError, Tables
from gpn_dgl.cli import main
from gpn_dgl.training.saved import Trained
from tests.support import arrays, fit, frames, graph_of, probabilities, saved, written

ODD_IDS = ["007", "7", "NA", "null", "Zoë", "a,b", "9007199254740992", "9007199254740993"]


def mixed_frames():
    nodes, edges = frames()
    rng = np.random.default_rng(0)
    amount = np.where(rng.random(120) < 0.1, np.nan, rng.lognormal(8, 3, 120))
    return nodes.assign(amount=amount, country=rng.choice(["de", "fr", "it"], 120)), edges.assign(paid=rng.random(360))


@pytest.fixture(scope="module")
def model():
    return fit(Tables(*mixed_frames(), weight_column="paid"))


def assert_same_scores(first, second):
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True), rtol=1e-4)


def test_odd_ids_stay_eight_nodes_on_two_shards(tmp_path):
    nodes = pd.DataFrame({"id": ODD_IDS, "label": list("ab") * 4, "x": np.arange(8.0)})
    folder = written(tmp_path / "tables", nodes, pd.DataFrame({"src": ODD_IDS[1:], "dst": ODD_IDS[:-1]}))
    assert gpn_dgl.prepare(folder, tmp_path / "shards", 2)["edges"] == 7
    trained = fit(tmp_path / "shards", workers=2)
    assert trained.predict().node_id.tolist() == gpn_dgl.read_graph(tmp_path / "shards").ids.to_pylist() == ODD_IDS
    assert_same_scores(trained.predict(folder, tmp_path / "p.csv", device="cpu"), trained.predict())
    assert pd.read_csv(tmp_path / "p.csv", dtype=str, keep_default_na=False).node_id.tolist() == ODD_IDS
    assert [trained.explain(name).neighbours for name in ODD_IDS] == [1, 2, 2, 2, 2, 2, 2, 1]
    assert_same_scores(trained.predict(tmp_path / "shards", only=ODD_IDS[::-1]), trained.predict()[::-1])


@pytest.mark.parametrize("labels", [[False, True], [-1, 1]])
def test_typed_labels_and_ids_keep_their_type(tmp_path, labels):
    nodes = pd.DataFrame(
        {"id": range(2**53, 2**53 + 40), "label": labels * 20, "x": np.arange(40) % 2 + np.arange(40) / 99}
    )
    trained = fit(Tables(nodes, pd.DataFrame({"src": [], "dst": []}), train_share=0.5), epochs=30)
    assert trained.predict()[["node_id", "prediction"]].equals(
        nodes[["id", "label"]].set_axis(["node_id", "prediction"], axis=1)
    )
    assert json.loads(json.dumps(trained.explain(2**53 + 1).to_dict()))["label"] == labels[1]
    assert f"<td>{labels[0]}</td>" in trained.report(tmp_path / "r.html").read_text()


def test_shuffled_repeated_and_reversed_edges_change_nothing():
    nodes, edges = frames()
    untidy = pd.concat([edges[:200], edges[100:].rename(columns={"src": "dst", "dst": "src"})]).sample(
        frac=1, random_state=0
    )
    assert fit((nodes, untidy)).predict().equals(fit((nodes, edges)).predict())


def test_tables_give_the_result_of_arrays():
    from_tables, from_arrays = fit(frames()), fit(arrays())
    np.testing.assert_array_equal(probabilities(from_tables.predict()), probabilities(from_arrays.predict()))
    assert from_tables.predict().prediction.tolist() == [f"class {each}" for each in from_arrays.predict().prediction]
    for trained, other in ((from_tables, graph_of(arrays())), (from_arrays, frames())):
        np.testing.assert_allclose(probabilities(trained.predict(other)), probabilities(trained.predict()), atol=1e-5)


@pytest.mark.parametrize("workers", [1, 2])
def test_new_nodes_do_not_move_the_scaling_the_fills_or_the_categories(model, workers):
    nodes, edges = mixed_frames()
    new = nodes[:60].assign(id=lambda old: old.id + "'", amount=1e9, country="se", x0=[np.nan] + [50] * 59)
    grown = pd.concat([new, nodes]).drop(columns="label").assign(split="anything", note="not a feature")
    scores = gpn_dgl.load(model.path).predict(
        (grown[grown.columns[::-1]].rename(columns=str.upper), edges), workers=workers
    )
    assert_same_scores(scores[60:], model.predict())
    assert scores.evidence[1:60].max() < scores.evidence[60:].quantile(0.05)


def test_a_week_later_dates_and_a_constant_column_give_the_same_scores():
    nodes, edges = frames()
    seen = pd.Timestamp("2024-06-01") - pd.to_timedelta(np.arange(120) % 3 + np.arange(120) % 5, "D")
    trained = fit((nodes.assign(seen=seen, export=20240601), edges))
    later = nodes.assign(seen=seen + pd.Timedelta(days=7), export=20240608)
    assert_same_scores(trained.predict((later, edges)), trained.predict())
    assert (
        np.abs(trained.predict(Tables(later, edges, keep="seen")).confidence - trained.predict().confidence).max()
        > 0.01
    )


def test_numbers_and_dates_that_could_be_either_are_read_as_in_training(tmp_path):
    trained = fit(written(tmp_path, "id\tlabel\tx\tday\na\tp\t1.234,5\t31/01/2024\nb\tq\t9\t01/06/2024\n", "src,dst\n"))
    new = trained.read_graph(written(tmp_path, "id\tx\tday\na\t1.234\t01/04/2024\nb\t987\t03/04/2024\n", "src,dst\n"))
    assert new.features.tolist() == [[1234, 19814], [987, 19816]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda nodes: nodes, None),
        (lambda nodes: nodes.assign(x2=100 * nodes.x2), "column 'x2': 9.% of its cells lie outside"),
        (lambda nodes: nodes.assign(x2=nodes.x2[:60]), "column 'x2': 50% of its cells are missing, against 0%"),
        (lambda nodes: nodes.assign(country="se"), "column 'country': 100% of its cells have no value that training"),
    ],
)
def test_a_column_that_has_shifted_as_a_whole_is_named(model, caplog, change, message):
    nodes, edges = mixed_frames()
    model.read_graph((change(nodes), edges))
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [bool(re.search(message or "^$", warning)) for warning in warnings] == [True] * bool(message)


@pytest.mark.parametrize("workers", [1, 2])
def test_new_data_has_a_review_queue_that_begins_with_new_nodes(model, tmp_path, workers):
    nodes, edges = mixed_frames()
    folder, file = written(tmp_path, pd.concat([nodes[:1].assign(id="+new"), nodes]), edges), tmp_path / "queue.csv"
    assert main(f"predict {model.path} {folder} --queue 9 --out {file} --workers {workers} --device cpu".split()) == 0
    queue = pd.read_csv(file)
    assert (queue.node_id[0], "isolation" in queue.doubts[0]) == ("'+new", True)
    assert queue.label[1:].tolist() == nodes.set_index("id").label[queue.node_id[1:]].tolist()
    assert model.predict(folder, only=file).node_id[0] == model.predict(folder, only=queue).node_id[0] == "+new"


def test_labels_and_splits_of_new_arrays_are_not_even_checked(tmp_path):
    trained, content = fit(arrays()), arrays() | {"y": np.full(120, 0.5), "valid_idx": arrays()["train_idx"]}
    assert_same_scores(trained.predict(saved(tmp_path / "g.npz", content), device="cpu"), trained.predict())


def test_what_the_model_needs_and_new_data_lacks_is_named(model, tmp_path):
    nodes, edges = mixed_frames()
    with pytest.raises(GpnError, match=r"nodes\.csv has no feature column 'amount', which the model needs"):
        model.predict(written(tmp_path, nodes.drop(columns="amount"), edges))
    with pytest.raises(GpnError, match=r"edges has no column 'paid'.*trained with those weights"):
        model.predict((nodes, edges.drop(columns="paid")))
    with pytest.raises(GpnError, match="row 0, column 'x1': 'high' is not a number"):
        model.predict((nodes.assign(x1="high"), edges))
    with pytest.raises(GpnError, match="column 'x1': the model needs it, but it is empty"):
        model.predict((nodes.assign(x1=None), edges))
    with pytest.raises(GpnError, match="not made from its columns in the way"):
        model.predict(gpn_dgl.read_graph((nodes[::2], edges[:0])))
    assert_same_scores(model.predict(model.read_graph((nodes, edges))), model.predict())


@pytest.mark.parametrize(
    "settings", [{}, {"evening": "strong", "sharpness": 4}, {"operator": "power", "power_steps": 2}]
)
def test_listed_nodes_get_their_scores_from_just_the_nodes_around_them(settings, monkeypatch):
    nodes, edges = frames(1500, degree=2)
    trained, only, encoded = fit((nodes, edges), top_k=8, **settings), ["n700", "n3", "n1499", "n3"], []
    changed = nodes, edges[5:]
    expected = [
        trained.predict(data, coverage=0.9).set_index("node_id").loc[only].reset_index() for data in (None, changed)
    ]
    own_counts = Trained.own_counts
    monkeypatch.setattr(Trained, "own_counts", lambda self, raw: encoded.append(len(raw)) or own_counts(self, raw))
    for data, whole in zip((None, changed), expected, strict=True):
        assert_same_scores(trained.predict(data, only=only, coverage=0.9, device="cpu"), whole)
    assert 0 < sum(encoded) < 150


@pytest.mark.parametrize(
    ("name", "text"),
    [("ids.txt", "n7\r\n\r\nn2\r\n"), ("ids.csv", "why;ID\nx;n7\ny;n2\n"), ("ids.csv", "n7\nn2\n"), ("n7, n2", None)],
)
def test_the_list_is_a_file_or_is_typed(model, tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    if text:
        (tmp_path / name).write_text(text)
    assert main(["predict", str(model.path), "--only", name, "--out", "p.parquet"]) == 0
    assert pd.read_parquet("p.parquet").node_id.tolist() == ["n7", "n2"]
    with pytest.raises(GpnError, match="no node 'n07'; its ids are like 'n0'"):
        model.predict(only=["n1", "n07"])


def test_formulas_stay_text_in_csv_and_exact_in_parquet(tmp_path):
    ids = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", " =1", "'=1", "-5", "<script>"]
    nodes = pd.DataFrame({"id": ids, "label": ["=2*3", "a b"] * 4, "x": np.arange(8.0) % 2})
    trained = fit((nodes, pd.DataFrame({"src": [], "dst": []})))
    for name in ("p.csv", "p.parquet"):
        trained.write_predictions(tmp_path / name)
    assert pd.read_parquet(tmp_path / "p.parquet")[["node_id", "prediction"]].equals(
        nodes[["id", "label"]].set_axis(["node_id", "prediction"], axis=1)
    )
    header, *rows = csv.reader((tmp_path / "p.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["'" + each for each in ids[:6]] + ids[6:]
    assert (rows[0][1], header[-2]) == ("'=2*3", "p_=2*3")


def test_the_commands_take_files_and_columns_by_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    nodes, edges = frames()
    nodes.rename(columns={"id": "account", "label": "kind"}).to_csv("accounts.csv", index=False)
    edges.set_axis(["payer", "payee"], axis=1).to_parquet("transfers.parquet")
    data = "accounts.csv --edges transfers.parquet"
    columns = "--id-column account --label-column kind --src-column payer --dst-column payee"
    assert main(f"train {data} {columns} --drop x0 --out run --epochs 5 --quiet".split()) == 0
    assert main(f"predict run {data} --out new.parquet --coverage 0.9 --quiet".split()) == 0
    assert main(f"explain run n5 {data} --json --quiet".split()) == 0
    scores = pd.read_parquet("new.parquet")
    assert json.loads(capsys.readouterr().out)["evidence"] == pytest.approx(scores.evidence[5])
    assert {*scores.prediction_set.str.split("|").explode()} - {""} == {*nodes.label}

    before = (tmp_path / "accounts.csv").read_bytes()
    assert main(f"predict run {data} --out accounts.csv".split()) == 1
    assert main(f"train {data} {columns} --out run --epochs 5".split()) == 1
    assert ["is one of the inputs" in (error := capsys.readouterr().err), "other data" in error] == [True, True]
    assert (tmp_path / "accounts.csv").read_bytes() == before
