import os
import tempfile

import pytest

from gpn_dgl import GpnError, cache
from gpn_dgl.data.download import downloaded


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes the home folder read-only, even to root, and returns where the cache then goes."""
    monkeypatch.delenv("GPN_DGL_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cache, "is_writable", lambda folder: False)
    return tmp_path / f"gpn-dgl-cache-{os.getuid()}"


def test_a_read_only_home_gets_a_private_temporary_cache(stand_in, tmp_path):
    assert cache.cache_folder("ppr") == cache.cache_folder("ppr") == stand_in / "ppr"
    assert stand_in.stat().st_mode & 0o777 == 0o700
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("kind", ["open to others", "a link"])
def test_a_temporary_cache_that_others_could_fill_is_refused(stand_in, tmp_path, kind):
    if kind == "a link":
        stand_in.symlink_to(tmp_path)
    else:
        stand_in.mkdir()
        stand_in.chmod(0o777)
    with pytest.raises(GpnError, match=r"not a folder of yours alone.*set GPN_DGL_CACHE"):
        cache.cache_folder("numba", shared=False)


@pytest.mark.parametrize("count", ["SLURM_JOB_NUM_NODES", "GROUP_WORLD_SIZE"])
def test_several_hosts_cannot_share_a_temporary_cache(stand_in, monkeypatch, count):
    monkeypatch.setenv(count, "2")
    assert cache.cache_folder("numba", shared=False) == stand_in / "numba"
    with pytest.raises(GpnError, match=r"read-only, and a job on several hosts.*set GPN_DGL_CACHE"):
        cache.cache_folder("shards")


def test_a_graph_in_a_read_only_home_is_not_fetched_again(stand_in, tmp_path, monkeypatch):
    (fetched := tmp_path / "home/gpn-dgl/datasets/graph").mkdir(parents=True)
    assert downloaded("graph", (tmp_path / "absent.npz").as_uri()) == fetched
    monkeypatch.setenv("GPN_DGL_CACHE", str(tmp_path / "of a benchmark"))
    assert downloaded("graph", (tmp_path / "absent.npz").as_uri()) == fetched
