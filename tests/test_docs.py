"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from gpn_dgl.cli import main
from gpn_dgl.cli.parser import parse
from tests.support import arrays, frames, saved, written

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "distributed/README.md"]
TEXTS = {str(page.relative_to(ROOT)): page.read_text("utf-8") for page in sorted(PAGES)}
SHORTER = {"evaluate": ["--splits", "1", "--epochs", "2", "--methods", "gpn"], "submit": ["--dry-run"]}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", TEXTS[page], re.DOTALL)


def commands(page):
    """The arguments of each that has no placeholder for a number or a choice."""
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    words = [shlex.split(line, comments=True) for line in lines if line.startswith("gpn-dgl ")]
    return [each[1:] for each in words if not re.search(r"[|[]|\b(N|S|SHAPE)\b", " ".join(each))]


@pytest.mark.parametrize("page", [page for page in TEXTS if examples(page, "python")])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples(page, "python"):
        exec(example, {})


def test_the_commands_of_the_readme_run(tmp_path, monkeypatch, empty_cache, capsys):
    monkeypatch.chdir(tmp_path)
    for name, nodes in (("tables", 120), ("next-week", 150)):
        written(tmp_path / name, *(table.replace("n17", "ACCOUNT-17") for table in frames(nodes)))
    saved("graph.npz", arrays(classes=5))
    content = arrays()
    adjacency = sp.csr_matrix((np.ones(360), tuple(content.pop("edge_index"))), (120, 120))
    saved("cora_ml.npz", content | {f"adj_{p}": getattr(adjacency, p) for p in ("data", "indices", "indptr", "shape")})
    monkeypatch.setenv("GPN_DGL_MIRROR", tmp_path.as_uri())

    for arguments in commands("README.md"):
        assert main([*arguments, *SHORTER.get(arguments[0], [])]) == 0, arguments
    assert "Node ACCOUNT-17: class 2" in capsys.readouterr().out
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 151


@pytest.mark.parametrize("page", [page for page in TEXTS if commands(page)])
def test_the_commands_have_the_flags_that_the_docs_give_them(page):
    for arguments in commands(page):
        assert parse(arguments).command in (arguments[0], "watch")


@pytest.mark.parametrize("page", TEXTS)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
