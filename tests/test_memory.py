from types import SimpleNamespace

import numpy as np
import pytest

import gpn_dgl
from gpn_dgl import GpnError, memory
from gpn_dgl.data.features import is_mapped
from gpn_dgl.parallel import sharding
from tests.support import arrays, assert_same_graph, graph_of, saved


@pytest.fixture
def free(monkeypatch):
    def set_to(size):
        monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=size))

    return set_to


@pytest.mark.parametrize(
    ("membership", "root", "limit", "used", "unlimited"),
    [
        ("0::/slurm/job/step", "", "memory.max", "anon", "max"),
        ("5:cpu:/\n4:memory:/slurm/job/step", "memory", "memory.limit_in_bytes", "total_rss", str(2**63 - 4096)),
    ],
    ids=["v2", "v1"],
)
def test_a_jobs_limit_counts_and_its_cached_files_do_not(
    tmp_path, monkeypatch, membership, root, limit, used, unlimited
):
    for folder, size in [("slurm/job", "5000"), ("slurm/job/step", unlimited)]:
        (tmp_path / root / folder).mkdir(parents=True)
        (tmp_path / root / folder / limit).write_text(f"{size}\n")
        (tmp_path / root / folder / "memory.stat").write_text(f"file 3000\n{used} 1200\n")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_host_memory() == 3800


@pytest.mark.parametrize("workers", [1, 2])
def test_features_larger_than_memory_are_mapped_and_sharded_in_blocks(tmp_path, free, monkeypatch, workers):
    content = arrays(features=500)
    expected = graph_of(content)
    free(content["x"].nbytes // 2)
    monkeypatch.setattr(sharding, "_BLOCK_VALUES", 7000)
    assert is_mapped(gpn_dgl.read_graph(saved(tmp_path / "g.npz", content)).features)

    divided = sharding.shards_for(tmp_path / "g.npz", workers)
    (tmp_path / "g.npz").write_bytes(b"")

    np.testing.assert_array_equal(divided.features(0), content["x"][divided.owner == 0])
    with pytest.raises(GpnError, match=rf"joining the shards needs .* as many workers as there are shards \({workers}"):
        divided.to_graph()
    free(2**30)
    assert_same_graph(divided.to_graph(), expected)


def test_what_cannot_be_read_within_memory_is_refused_with_advice(tmp_path, free):
    content = arrays(features=500)
    free(content["x"].nbytes // 2)
    np.savez_compressed(tmp_path / "packed.npz", **content)
    with pytest.raises(GpnError, match=r"unpacking 'x' .* needs about 0.2 MiB .* 0.1 MiB is free; .* uncompressed"):
        gpn_dgl.read_graph(tmp_path / "packed.npz")
    with pytest.raises(GpnError, match="save them as float32"):
        gpn_dgl.read_graph(saved(tmp_path / "g.npz", content | {"x": content["x"].astype(float)}))
    with pytest.raises(GpnError, match=r"sorting 12,000 edges needs .* a host with more memory"):
        graph_of(arrays(degree=100))


def test_a_damaged_or_pickled_array_is_not_mapped(tmp_path, free):
    content = arrays(features=500)
    free(content["x"].nbytes // 2)
    file = saved(tmp_path / "g.npz", content)
    file.write_bytes(file.read_bytes().replace(content["x"][60].tobytes(), bytes(2000)))
    for broken in (file, saved(tmp_path / "pickled.npz", content | {"x": content["x"].astype(object)})):
        with pytest.raises(GpnError, match="cannot read 'x'"):
            gpn_dgl.read_graph(broken)
