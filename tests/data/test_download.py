import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gpn_dgl import GpnError, read_graph
from tests.data import formats
from tests.support import arrays, assert_same_graph, fit, graph_of, saved


@pytest.fixture
def mirror(empty_cache, monkeypatch):
    """A server on this host for `files`. It sends only the first `share` of each."""
    state = SimpleNamespace(files={}, requests=[], share=1.0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if (content := state.files.get(self.path[1:])) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: int(state.share * len(content))])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("GPN_DGL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


@pytest.fixture
def npz(tmp_path):
    return saved(tmp_path / "g.npz", formats.gnn_benchmark(arrays()))


def zipped(folder, with_parent):
    inside = (folder.parent, folder.name) if with_parent else (folder,)
    return Path(shutil.make_archive(folder, "zip", *inside)).read_bytes()


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("CoraML", "cora_ml.npz"),
        ("citeseer-full", "citeseer.npz"),
        ("pubmed_full", "pubmed.npz"),
        ("amazon-photos", "amazon_electronics_photo.npz"),
        ("amazon-computers", "amazon_electronics_computers.npz"),
        ("coauthor-cs", "ms_academic_cs.npz"),
        ("coauthor-physics", "ms_academic_phy.npz"),
    ],
)
def test_many_readers_cause_one_download(mirror, npz, name, file):
    mirror.files[file] = npz.read_bytes()
    with ThreadPoolExecutor(4) as pool:
        for graph in pool.map(read_graph, [name] * 4):
            assert_same_graph(graph, read_graph(npz))
    assert mirror.requests == [f"/{file}"]


@pytest.mark.parametrize(
    ("fault", "message"), [("cut", "truncated at"), ("absent", "404"), ("page", "another format"), ("flip", "damaged")]
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(mirror, empty_cache, npz, fault, message):
    whole = npz.read_bytes()
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    mirror.files["cora_ml.npz"] = {"cut": whole, "absent": None, "page": b"<html>", "flip": flipped}[fault]
    mirror.share = 0.5 if fault == "cut" else 1
    with pytest.raises(GpnError, match=message):
        read_graph("cora-ml")
    assert [path for path in (empty_cache / "datasets").iterdir() if path.suffix != ".lock"] == []

    mirror.files["cora_ml.npz"], mirror.share = whole, 1
    assert_same_graph(read_graph("cora-ml"), read_graph(npz))


@pytest.mark.parametrize(
    ("name", "folder", "binary"), [("ogbn-arxiv", "arxiv", False), ("ogbn-papers100M", "papers100M-bin", True)]
)
def test_an_ogb_graph_loads_by_name_and_is_judged_by_ogbs_evaluator(
    mirror, tmp_path, monkeypatch, name, folder, binary
):
    content = arrays()
    mirror.files[f"{folder}.zip"] = zipped(formats.ogb_folder(tmp_path / folder, content, binary), with_parent=True)
    assert_same_graph(read_graph(name), graph_of(content))

    model = fit(name)
    correct = model.predict().prediction.to_numpy() == content["y"]
    assert model.metrics["test"]["accuracy"] == pytest.approx(correct[content["test_idx"]].mean())
    monkeypatch.setattr("ogb.nodeproppred.Evaluator.eval", lambda self, _: {"acc": len(self.name)})
    assert fit(name).metrics["test"]["accuracy"] == len(name)


@pytest.mark.parametrize("name", ["citeseer", "pubmed"])
def test_a_planetoid_graph_puts_its_shuffled_test_rows_in_place(mirror, tmp_path, name):
    content = {key: value for key, value in arrays().items() if not key.endswith("_idx")}
    folder = formats.planetoid_folder(tmp_path / name, name, content, [119, 115, 118, 116])
    mirror.files[f"{name}.zip"] = zipped(folder, with_parent=False)
    content["x"][117], content["y"][117] = 0, -1
    assert_same_graph(read_graph(name), graph_of(content))


def test_a_planetoid_file_cannot_run_code(mirror, tmp_path):
    folder = formats.planetoid_folder(tmp_path / "pubmed", "pubmed", arrays(), np.arange(100, 120))
    (folder / "ind.pubmed.allx").write_bytes(pickle.dumps(formats.Trap(tmp_path / "sprung")))
    mirror.files["pubmed.zip"] = zipped(folder, with_parent=False)
    with pytest.raises(GpnError, match="not part of that format"):
        read_graph("pubmed")
    assert not (tmp_path / "sprung").exists()
