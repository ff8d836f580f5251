"""Tables as people save them give the clean graph, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpn_dgl
from gpn_dgl import GpnError, Tables, memory
from gpn_dgl.data import topology
from gpn_dgl.data.tables import table, text_files
from tests.support import written

NODES = "id,label,amount,active\na,fraud,1234.5,true\nZoë,ok,0.25,false\n007,,-3.5,true\n7,ok,17,false\n"
EDGES = "src,dst,weight\na,Zoë,1.5\n007,7,2\n7,a,0.25\n"


def assert_clean(data):
    graph = gpn_dgl.read_graph(data)
    assert graph.ids.to_pylist() == ["a", "Zoë", "007", "7"]
    assert (graph.schema.label_names, graph.labels.tolist()) == (["fraud", "ok"], [0, 1, -1, 1])
    assert graph.features[:, 1].tolist() == [1, 0, 1, 0]
    assert graph.features[:, 0].tolist() == [1234.5, 0.25, -3.5, 17]
    assert np.triu(graph.topology.adjacency().toarray(), 1).tolist() == [
        [0, 1.5, 0, 0.25],
        [0] * 4,
        [0, 0, 0, 2],
        [0] * 4,
    ]


def in_header(change):
    return lambda text: re.sub("^.*", lambda header: change(header[0]), text, count=1)


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVINGS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "thousands points": lambda text: european(text).replace("1234", "1.234"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "header case": in_header(str.upper),
    "header spaces": in_header(lambda header: header.replace(",", " ,") + " "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "spaces around cells": lambda text: text.replace(",ok,0.25", ", ok , 0.25").replace(",7,", ", 7 ,"),
    "quotes": lambda text: re.sub("[^,\n]+", r'"\g<0>"', text),
    "empty rows": lambda text: "\n" + text.replace("\n007", "\n\n   \n007") + ",,\n\n",
    "title": lambda text: "Export by id\n\n" + text,
    "padded title": lambda text: "\ufeffExport;;;\r\nid;12\r\n;;;\r\n" + european(text),
    "header as a comment": lambda text: "# " + text,
    "separator line": lambda text: "sep=,\n" + text,
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "decomposed accent": lambda text: text.replace("a,Zoë", "a,Zoe\u0308"),
    "row numbers": lambda text: "".join(
        f"{place - 1 if place else ''},{line}" for place, line in enumerate(text.splitlines(True))
    ),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_an_untidy_file_gives_the_clean_graph(tmp_path, saving):
    assert_clean(written(tmp_path, *map(SAVINGS[saving], (NODES, EDGES))))


@pytest.mark.parametrize("ending", ["CSV", "csv.gz", "tsv.bz2", "txt.zst", "parquet"])
def test_a_folder_of_any_format(tmp_path, ending):
    for name, text in (("Nodes", NODES), ("edges", EDGES)):
        if ending == "parquet":
            frame_of(text).to_parquet(tmp_path / f"{name}.parquet")
            continue
        with pa.output_stream(tmp_path / f"{name}.{ending}") as file:
            file.write(text.replace(",", "," if "csv" in ending.lower() else "\t").encode())
    assert_clean(tmp_path)


def frame_of(text):
    return pd.read_csv(pa.BufferReader(text.encode()), dtype=dict.fromkeys(["id", "src", "dst"], str))


def test_frames_and_arrow_tables():
    nodes, edges = frame_of(NODES), frame_of(EDGES)
    assert_clean((nodes, edges))
    assert_clean(Tables(nodes.set_index("id").astype({"label": "category"}), pa.table(edges)))
    assert_clean((nodes.assign(id=["a", "Zoë", "007", 7]), edges.rename(columns={"src": "Source", "dst": "Target"})))


def test_files_and_columns_by_name_or_by_place(tmp_path):
    (tmp_path / "accounts.txt").write_text(NODES.replace("id,label", "account,kind"), "cp1252")
    (tmp_path / "links").write_text("# a comment\n" + EDGES.partition("\n")[2].replace(",", " "), "cp1252")
    files = tmp_path / "accounts.txt", tmp_path / "links"
    assert_clean(Tables(*files, id_column="Account", label_column="kind", weight_column=3, encoding="cp1252"))
    files[0].write_text(NODES.partition("\n")[2], "cp1252")
    assert_clean(Tables(*files, header="no", label_column=2, weight_column=3, encoding="cp1252"))
    with pytest.raises(GpnError, match=r"accounts\.txt is not utf-8 text.*--encoding"):
        gpn_dgl.read_graph(Tables(*files))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "007,7,2",
            "007,07,2",
            r"edges.csv, row 3, column 'dst': '07' is not the id of a node in .*nodes.csv.* the 1 such",
        ),
        ("007,7,2", "\n  \n,,\n007,,2", r"edges.csv, row 6, column 'dst': an empty cell is not the id"),
        ("7,ok,17", "\nZoë,ok,17", r"nodes.csv, row 6, column 'id': 'Zoë' is also the id of row 3"),
        ("7,ok,17", ",ok,17", r"nodes.csv, row 5, column 'id': an empty cell is no id"),
        ("7,a,0.25", "7,a,-0.25", r"edges.csv, row 4, column 'weight': '-0.25' is no weight"),
        ("7,a,0.25", "7,a,", r"edges.csv, row 4, column 'weight': an empty cell is no weight"),
        ("src,dst", "src,to", r"edges.csv has no column 'dst', only 'src', 'to', 'weight'. .*--dst-column"),
        ("id,label", "Title\nname,label", r"nodes.csv has no column 'id', only 'name', 'label'.*--id-column"),
        ("id,label", "id,lable", r"nodes.csv has no column 'label'; did you mean 'lable'"),
        ("amount,active", "amount,amount", r"nodes.csv has two columns named 'amount'"),
        ("1234.5", "1,234.5", r"nodes.csv, row 2: 'a,fraud,1,234.5,true' has 5 cell"),
        ("0.25,false", '0.25,"false', r"nodes.csv, row 3, column 'active': .* is a quote not closed"),
        ("1234.5", "#DIV/0!", r"nodes.csv, row 2, column 'amount': '#DIV/0!' is not a number"),
        ("1234.5", "inf", r"nodes.csv, row 2, column 'amount': 'inf' is not a finite number"),
        (
            "17,false\n",
            "17,false\nTotal,,1248.25,\n",
            r"nodes.csv, row 6, column 'id': 'Total' looks like a row of totals",
        ),
        ("007,,", "007,OK,", r"nodes.csv, row 4, column 'label': 'OK' is another spelling of 'ok'"),
        ("a,fraud", "a,\\N", r"nodes.csv, row 2, column 'label': '\\\\N' could be a class or mean unlabelled"),
        (
            "id,label,amount,active\na,fraud",
            "who,label,amount,active\na,ID",
            "nodes.csv has no column 'id', only 'who'",
        ),
        ("007,,", "007,NA,", r"nodes.csv, row 4, column 'label': 'NA' could be a class or mean unlabelled"),
        ("amount", "split", r"nodes.csv, row 2, column 'split': '1234.5' is none of train, valid, test"),
        (NODES, "id,label\n", "nodes.csv has no rows"),
        ("src,dst,weight\n", "", "edges.csv has 3 columns and no header.*--weight-column 3 or none"),
        ("src,dst,weight", "0,1,2", "edges.csv: the first row, 0,1,2, could be an edge or pandas' header"),
        (EDGES, "", "edges.csv is empty"),
    ],
)
def test_a_mistake_is_named_with_its_file_row_column_and_value(tmp_path, old, new, message):
    with pytest.raises(GpnError, match=message):
        gpn_dgl.read_graph(written(tmp_path, NODES.replace(old, new), EDGES.replace(old, new)))


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_a_number_that_could_be_either_needs_the_decimal_mark(tmp_path, cell, point, comma):
    with pytest.raises(GpnError, match="--decimal"):
        gpn_dgl.read_graph(written(tmp_path, f"id\tlabel\tx\ty\na\tp\t{cell}\t0,5\nb\tq\t987\t1\n", "src\tdst\n"))
    folder = written(tmp_path, f"id;label;x\na;p;{cell}\nb;q;987\n", "src;dst\n")
    with pytest.raises(GpnError, match=rf"row 2, column 'x': '{cell}' could have .*--decimal"):
        gpn_dgl.read_graph(folder)
    for mark, value in (("point", point), ("comma", comma)):
        assert gpn_dgl.read_graph(Tables(folder, decimal=mark)).features[:, 0].tolist() == pytest.approx([value, 987])


@pytest.mark.parametrize("block", range(100, 112))
def test_a_line_break_in_a_cell_loses_no_row_wherever_the_parsers_blocks_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text_files, "MAX_ROW_BYTES", block)
    ids = [f"{number}\nx" if number % 7 == 6 else f"node {number}" for number in range(60)]
    folder = written(tmp_path, pd.DataFrame({"label": "a", "id": ids}), "src,dst\n")
    assert gpn_dgl.read_graph(folder).ids.to_pylist() == ids


def test_edges_to_unknown_ids_can_be_dropped_and_are_counted(tmp_path, caplog):
    assert_clean(Tables(written(tmp_path, NODES, EDGES + "x,a,9\n7,y,9\n"), unknown_edges="drop"))
    assert "Dropped 2 of 5 edges" in caplog.text


def test_float_ids_are_read_only_while_they_are_exact():
    nodes, edges = pd.DataFrame({"id": [1, 2**53 + 1], "label": [0, 1]}), pd.DataFrame({"src": [1.0], "dst": [1.0]})
    assert gpn_dgl.read_graph((nodes, edges)).ids.to_pylist() == [1, 2**53 + 1]
    with pytest.raises(GpnError, match=r"the table of edges, row 0, column 'dst': .* not exact"):
        gpn_dgl.read_graph((nodes, edges.assign(dst=2.0**53)))


@pytest.mark.parametrize(
    ("module", "name", "value", "ending", "message"),
    [
        (table, "MAX_COLUMNS", 3, "csv", "has 4 columns; the limit is 3"),
        (table, "MAX_COLUMNS", 3, "parquet", "has 4 columns; the limit is 3"),
        (topology, "MAX_NODES", 3, "parquet", "has 4 nodes; the limit is 3"),
        (text_files, "MAX_ROW_BYTES", 16, "csv", "has a row of over"),
        (memory, "free_host_memory", lambda: 100, "csv.gz", r"reading .*nodes.csv.gz needs about"),
        (memory, "free_host_memory", lambda: 100, "parquet", r"reading .*nodes.parquet needs about"),
    ],
)
def test_a_table_past_a_limit_is_refused_before_it_is_parsed(
    tmp_path, monkeypatch, module, name, value, ending, message
):
    file = tmp_path / f"nodes.{ending}"
    getattr(frame_of(NODES), f"to_{ending.partition('.')[0]}")(file, index=False)
    monkeypatch.setattr(module, name, value)
    monkeypatch.delattr("pyarrow.csv.read_csv")
    monkeypatch.delattr("pyarrow.parquet.ParquetDataset.read")
    with pytest.raises(GpnError, match=message):
        gpn_dgl.read_graph((file, frame_of(EDGES)))
