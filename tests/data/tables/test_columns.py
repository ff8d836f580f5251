"""How columns become features, labels and a split."""

import logging

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import gpn_dgl
from gpn_dgl import GpnError, Tables
from gpn_dgl.data.features import dense
from gpn_dgl.data.targets import Targets
from tests.support import fit, frames, written

NO_EDGES = pd.DataFrame({"src": [], "dst": []})
DAYS = [[18262], [18276], [18321], [18262]]


def four_nodes(**columns):
    return pd.DataFrame({"id": list("abcd"), "label": list("pqpq"), **columns})


@pytest.mark.parametrize("as_file", [False, True], ids=["frame", "csv"])
@pytest.mark.parametrize(
    ("cells", "features"),
    [
        ([1.5, -2, 0, 3], [[1.5], [-2], [0], [3]]),
        ([1, None, 2, 4], [[1, 0], [2, 1], [2, 0], [4, 0]]),
        (["1", "n/a", "2", "−4"], [[1, 0], [1, 1], [2, 0], [-4, 0]]),
        ([True, False, True, True], [[1], [0], [1], [1]]),
        (["Yes", "no", None, "YES"], [[1, 0], [0, 0], [1, 1], [1, 0]]),
        (["shop", "Person ", None, "person"], [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 1, 0]]),
        (["NA", "EU", "EU", "AS"], [[0, 0, 1], [0, 1, 0], [0, 1, 0], [1, 0, 0]]),
        ([[1, 2], [3, 4.5], None, [5, 9]], [[1, 2, 0], [3, 4.5, 0], [3, 4.5, 1], [5, 9, 0]]),
        (list(np.arange(8.0).reshape(4, 2)), [[0, 1], [2, 3], [4, 5], [6, 7]]),
        (pd.to_datetime(["2020-01-01", "2020-01-15", "2020-02-29", "2020-01-01"]), DAYS),
        (["1/1/2020", "15/1/2020", "29/2/2020", "1/1/2020"], DAYS),
        (["1/1/20", "1/15/20 12:00 AM", "2/29/20", "01/01/20"], DAYS),
        (["01-Jan-20", "15-Jan-20", "29-Feb-20", "1-jan-20"], DAYS),
        (["01.01.2020", "15.01.2020 00:00", "29.02.2020", "1.1.2020"], DAYS),
        (["January 1, 2020 6:00 PM", "Jan 15, 2020", "Feb 29, 2020", "Jan 1 2020"], [[18262.75], *DAYS[1:]]),
        (["2020-01-01 00:00:00 UTC", "2020-01-14 20:30:00.0000000-03:30", "2020/02/29", "2020-01-01T00:00Z"], DAYS),
        (["$1,234.50", "($12.00)", "-$3", "0"], [[1234.5], [-12], [-3], [0]]),
        (["12 %", "7,5 %", "\\N", "20%"], [[12, 0], [7.5, 0], [12, 1], [20, 0]]),
        (["01067", "10115", "01067", "10115"], [[1, 0], [0, 1], [1, 0], [0, 1]]),
        (["N", "F", "F", "N"], [[0, 1], [1, 0], [1, 0], [0, 1]]),
        ([["high risk", "new"], ["new"], [], ["high risk"]], [[1, 1], [0, 1], [0, 0], [1, 0]]),
        (["1 Jan 2020", "15 Jan 2020", "29 Feb 2020", "01 Jan 2020"], DAYS),
    ],
)
def test_a_column_becomes_features(tmp_path, as_file, cells, features):
    tables = four_nodes(x=cells), NO_EDGES
    assert gpn_dgl.read_graph(written(tmp_path, *tables) if as_file else tables).features.tolist() == features


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1, 2], [3], [4, 5], [6, 7]], "row 1, column 'x': '.3.' is not a list of 2 numbers"),
        (["1/2/2020", "3/4/2020", "5/5/2020", None], "row 0, .* could have the day or the month first"),
        (["2020-01-01", "2020-01-02", "soon", None], "row 2, column 'x': 'soon' is not a date"),
        (["5 kg", "7 kg", "9 g", "5 kg"], "row 2, column 'x': '9 g' is not a number like the others"),
        ([{"a": 1}] * 4, "column 'x': struct.* cannot be read"),
    ],
)
def test_an_unclear_column_is_refused(cells, message):
    with pytest.raises(GpnError, match=message):
        gpn_dgl.read_graph((four_nodes(x=cells), NO_EDGES))


@pytest.mark.parametrize(
    ("cells", "features"),
    [
        (pd.Categorical([5411, 7011, 5411, 7011]), [[1, 0], [0, 1], [1, 0], [0, 1]]),
        (pd.cut([1, 9, 2, 8], 2), [[1, 0], [0, 1], [1, 0], [0, 1]]),
        (pd.to_timedelta([24, 36, 0, 48], "h"), [[1], [1.5], [0], [2]]),
        (pd.arrays.SparseArray([0, 2, 0, 1]), [[0], [2], [0], [1]]),
    ],
)
def test_the_type_of_a_frames_column_counts(cells, features):
    assert gpn_dgl.read_graph((four_nodes(x=cells).reset_index(), NO_EDGES)).features.tolist() == features


def test_codes_can_be_categories_and_empty_columns_are_not_read(caplog):
    nodes = four_nodes(zip=[10115, 80331, 10115, None], blank=None, alike="x")
    with caplog.at_level(logging.INFO, "gpn_dgl"):
        graph = gpn_dgl.read_graph(Tables(nodes, NO_EDGES, categorical="ZIP"))
    assert graph.features.tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert [" ".join(line.split()) for line in caplog.messages[0].splitlines()[1:]] == [
        "id id",
        "label label: 2 classes ('p' 2, 'q' 2); 0 unlabelled",
        "zip category: 3 values ('', '10115', '80331')",
        "blank not read: it is empty",
        "alike not read: all its cells are alike",
    ]


@pytest.mark.parametrize(
    "change",
    [lambda x: 1e200 * x, lambda x: 1e-200 * x, lambda x: 1.7e12 + x, lambda x: np.sinh(5 * x)],
    ids=["huge", "tiny", "timestamp", "long tail"],
)
def test_numbers_of_any_scale_keep_their_information(change):
    nodes, edges = frames(2000, features=1)
    values = np.random.default_rng(0).normal(size=2000)
    features = gpn_dgl.read_graph((nodes.assign(x0=change(values)), edges)).features[:, 0]
    assert np.corrcoef(features, values)[0, 1] > 0.95


def test_an_amount_does_not_drown_many_indicators():
    nodes, edges = frames(600, features=1)
    rng = np.random.default_rng(0)
    shop = [f"shop {20 * (node % 3) + rng.integers(25)}" for node in range(600)]
    model = fit((nodes.assign(x0=rng.uniform(1e5, 1e6, 600), shop=shop), edges), epochs=60)
    assert model.settings.scaling == "unit"
    assert model.metrics["test"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda nodes: nodes.label, "a copy of the label"),
        (lambda nodes: nodes.label.str[-1].astype(int) * 10, "a copy of the label"),
        (lambda nodes: [[node % 3 == each for each in range(3)] for node in range(120)], "a copy of the label"),
        (lambda nodes: nodes.id + " wrote this " + nodes.x0.gt(0).astype(str), "free text or ids, with 120 different"),
        (lambda nodes: nodes.label == "class 1", "a copy of the label: one of its values"),
        (lambda nodes: nodes.x0.where(nodes.label == "class 1"), "a copy of the label"),
        (lambda nodes: nodes.split, "a split"),
    ],
)
def test_a_column_that_would_leak_or_explode_must_be_dropped_or_kept(column, message):
    nodes, edges = frames()
    risky = nodes.assign(extra=column(nodes))
    with pytest.raises(GpnError, match=f"column 'extra' looks like {message}.*--drop extra"):
        gpn_dgl.read_graph((risky, edges))
    clean = gpn_dgl.read_graph((nodes, edges))
    assert gpn_dgl.read_graph(Tables(risky, edges, drop="x0,extra")).features.tolist() == clean.features[:, 1:].tolist()
    assert 8 < gpn_dgl.read_graph(Tables(risky, edges, keep=["extra"])).features.shape[1] < 16


def test_a_copy_of_a_rare_label_is_found_and_a_strong_feature_passes():
    rng, ids = np.random.default_rng(0), np.arange(20_000)
    nodes = pd.DataFrame({"id": ids, "label": ids < 10})
    assert (
        gpn_dgl.read_graph((nodes.assign(x=nodes.label | (rng.random(20_000) < 0.01)), NO_EDGES)).features.shape[1] == 1
    )
    with pytest.raises(GpnError, match="copy of the label"):
        gpn_dgl.read_graph((nodes.assign(x=nodes.label), NO_EDGES))


def test_kept_prose_and_lists_of_tags_become_words():
    nodes, edges = frames()
    nodes = nodes[["id", "label"]].assign(
        note=[f"Ticket {node}: {'late fee' if node % 2 else 'LOST card'}" for node in range(120)]
    )
    graph = gpn_dgl.read_graph(Tables(nodes.assign(tags=[["a", "b"], ["b"], []] * 40), edges, keep="note"))
    assert [column.values for column in graph.schema.columns] == [["card", "fee", "late", "lost", "ticket"], ["a", "b"]]
    assert graph.features[:3].tolist() == [[1, 0, 0, 1, 1, 1, 1], [0, 1, 1, 0, 1, 0, 1], [1, 0, 0, 1, 1, 0, 0]]


def test_a_separate_array_stands_alone_or_after_the_columns(tmp_path):
    array, folder = np.arange(8.0).reshape(4, 2), written(tmp_path, four_nodes(), NO_EDGES)
    np.save(folder / "features.npy", array)
    sp.save_npz(tmp_path / "sparse.npz", sp.csr_matrix(array))
    assert gpn_dgl.read_graph(folder).features.tolist() == array.tolist()
    both = gpn_dgl.read_graph(Tables(four_nodes(x=[9, 8, 7, 6]), NO_EDGES, tmp_path / "sparse.npz"))
    assert dense(both.features)[1].tolist() == [8, 2, 3]
    with pytest.raises(GpnError, match="has 3 rows, and the table of nodes has 4"):
        gpn_dgl.read_graph(Tables(four_nodes(), NO_EDGES, array[:3]))
    np.save(folder / "features.npy", array.astype(object))
    with pytest.raises(GpnError, match=r"cannot read .*features\.npy"):
        gpn_dgl.read_graph(folder)


@pytest.mark.parametrize(
    ("cells", "options", "named"),
    [
        (["10", "2.0", "", "2"], {}, [10, 2, None, 2]),
        ([10, 2, np.nan, 2], {}, [10, 2, None, 2]),
        ([-1, 1, 1, -1], {}, [-1, 1, 1, -1]),
        ([True, False, None, True], {}, [True, False, None, True]),
        (["01", "1", "none", " "], {}, ["01", "1", "none", None]),
        ([0, 1, -1, 1], {"unlabelled": -1}, [0, 1, None, 1]),
        (["a", "A", "Unknown", "b"], {"unlabelled": "unknown", "keep": "label"}, ["a", "A", None, "b"]),
    ],
)
def test_labels_come_back_as_they_were_written(cells, options, named):
    graph = gpn_dgl.read_graph(Tables(four_nodes().assign(label=cells), NO_EDGES, **options))
    assert repr(graph.schema.known_labels(graph.labels).to_pylist()) == repr(named)


@pytest.mark.parametrize(
    ("labels", "message"), [(np.linspace(0, 1, 100), "hardly classes"), (np.arange(20_000) // 4, "limit is 4,096")]
)
def test_too_many_labels_are_refused(labels, message):
    with pytest.raises(GpnError, match=f"column 'label': .* different labels.*{message}"):
        gpn_dgl.read_graph((pd.DataFrame({"id": range(len(labels)), "label": labels}), NO_EDGES))


@pytest.mark.parametrize(
    ("labelled", "options", "sizes"),
    [(2400, {}, [120, 342, 1938]), (120, {}, [60, 30, 30]), (2400, {"train_share": 0.75}, [1800, 450, 150])],
)
def test_a_drawn_split_trains_on_more_of_few_labels(labelled, options, sizes):
    nodes, edges = frames(2400)
    nodes.loc[labelled:, "label"] = None
    graph = gpn_dgl.read_graph(Tables(nodes, edges, split_column="none", **options))
    assert np.bincount(Targets.from_labels(graph.labels, graph.roles, 0, graph.schema).roles)[1:].tolist() == sizes
    assert graph.features.shape[1] == 8


def test_structural_features_find_communities_and_hold_still_as_the_graph_grows():
    nodes, edges = frames(600, degree=5)
    model = fit((nodes[["id", "label", "split"]], edges), epochs=60)
    assert model.metrics["test"]["accuracy"] > 0.9
    grown = pd.concat([pd.DataFrame({"id": ["new"]}), nodes[["id"]][::-1]])
    scores = model.predict((grown, pd.concat([edges, pd.DataFrame({"src": "new", "dst": ["n1", "n4", "n7"]})])))
    assert scores.prediction[0] == "class 1"
    assert (scores.prediction.to_numpy()[:0:-1] == model.predict().prediction).mean() > 0.99
