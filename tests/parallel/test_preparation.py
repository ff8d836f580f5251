"""Sharding and push go on from where they were stopped."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import gpn_dgl
from gpn_dgl import GpnError, drafts
from gpn_dgl.kernels.push import ForwardPush
from gpn_dgl.parallel import operators, sharding
from gpn_dgl.parallel.partition import partition
from tests.support import arrays, assert_same_graph, graph_of


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, empty_cache):
    monkeypatch.setattr(drafts, "_RECORD_EVERY_S", 0)
    monkeypatch.setattr(sharding, "_BLOCK_VALUES", 100)
    monkeypatch.setattr(operators, "_BLOCK_ENTRIES", 20 * 32)


@contextmanager
def interrupted_after(blocks):
    """The next block reaches the files, but is not recorded."""
    write, calls = drafts.write_text, iter(range(blocks))

    def record(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        write(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(drafts, "write_text", record)
        yield


@pytest.mark.parametrize(("x", "blocks"), [(arrays()["x"], 7), (np.eye(120), 2)], ids=["dense", "sparse"])
def test_prepare_goes_on_without_partitioning_again(tmp_path, monkeypatch, x, blocks):
    graph, out = graph_of(arrays() | {"x": x}), tmp_path / "out/shards"
    with interrupted_after(blocks):
        gpn_dgl.prepare(graph, out, 2)
    assert not out.exists()
    monkeypatch.delattr(sharding, "partition")
    assert gpn_dgl.prepare(graph, out, 2) == gpn_dgl.prepare(graph, out, 2)
    assert_same_graph(gpn_dgl.read_graph(out), graph)
    assert list(out.parent.iterdir()) == [out]
    for other, count, message in [(graph, 3, r"holds 2 shard\(s\)"), (graph_of(arrays(seed=1)), 2, "holds other data")]:
        with pytest.raises(GpnError, match=message):
            gpn_dgl.prepare(other, out, count)


@pytest.mark.parametrize(
    ("file", "change"),
    [(None, None), ("arrays/indices.npy", b""), ("arrays/labels.npy", b"\1" * 40), ("progress.json", b"")],
    ids=["other data", "a short file", "other bytes", "a damaged record"],
)
def test_a_draft_that_cannot_be_trusted_is_begun_anew(tmp_path, file, change):
    with interrupted_after(4):
        gpn_dgl.prepare(graph_of(arrays()), tmp_path / "s", 2)
    graph = graph_of(arrays(seed=0 if file else 1))
    if file:
        path = tmp_path / ".s.draft" / file
        path.write_bytes(path.read_bytes()[:-40] + change)
    gpn_dgl.prepare(graph, tmp_path / "s", 2)
    assert_same_graph(gpn_dgl.read_graph(tmp_path / "s"), graph)


def test_push_goes_on_with_the_missing_rows(tmp_path, monkeypatch):
    graph, push, pushed = graph_of(arrays()), ForwardPush.__call__, []
    with interrupted_after(4):
        gpn_dgl.diffusion(graph)
    monkeypatch.setattr(ForwardPush, "__call__", lambda self, sources: pushed.extend(sources) or push(self, sources))
    resumed = gpn_dgl.diffusion(graph)(torch.eye(120))
    assert pushed == list(range(80, 120))
    monkeypatch.setenv("GPN_DGL_CACHE", str(tmp_path / "other"))
    assert resumed.equal(gpn_dgl.diffusion(graph)(torch.eye(120)))


def test_a_damaged_shard_in_the_cache_is_rebuilt(caplog):
    graph = graph_of(arrays())
    os.truncate(sharding.shards_for(graph, 2).arrays.path / "shard-1/values.npy", 200)
    assert_same_graph(sharding.shards_for(graph, 2).to_graph(), graph)
    assert "Rebuilding a cache entry" in caplog.text


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="needs glibc")
@pytest.mark.parametrize("nodes", [100, 300, 3000])
def test_metis_repeats_its_cut_whatever_was_in_memory(nodes):
    graph, rng, cuts = graph_of(arrays(nodes, degree=2)), np.random.default_rng(0), set()
    for _ in range(15):
        [rng.integers(1 << 40, size=size) for size in rng.integers(10, 20_000, 50)]
        cuts.add(partition(graph, 3).tobytes())
    assert len(cuts) == 1
