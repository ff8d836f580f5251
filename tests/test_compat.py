from pathlib import Path

import gpn_dgl
from tests.support import python

ROOT = Path(gpn_dgl.__file__).parents[1]


def test_importing_the_package_first_lets_dgl_import_without_touching_home(tmp_path):
    code = "import sys, gpn_dgl; assert 'torch' not in sys.modules; import dgl; print(dgl.rand_graph(5, 7).num_edges())"
    result = python("-c", code, env={"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)})
    assert result.stdout == "7\n", result.stderr
    assert not (tmp_path / ".dgl").exists()


def test_dgl_does_not_start_ogbs_version_check(tmp_path):
    (tmp_path / "outdated.py").write_text("def check_outdated(*_): print('checked')")
    result = python("-c", "import gpn_dgl, dgl, ogb.nodeproppred, outdated; print(outdated.__file__)", cwd=tmp_path)
    assert result.stdout == f"{tmp_path / 'outdated.py'}\n", result.stderr


def test_a_working_graphbolt_is_left_alone(tmp_path):
    (tmp_path / "dgl").mkdir()
    (tmp_path / "dgl" / "__init__.py").write_text("from . import graphbolt")
    (tmp_path / "dgl" / "graphbolt.py").write_text("answer = 42")
    assert python("-c", "import gpn_dgl, dgl; print(dgl.graphbolt.answer)", cwd=tmp_path).stdout == "42\n"
