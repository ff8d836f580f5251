"""The docs' examples run, and the package keeps its shape."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "data",
    "kernels",
    "ppr",
    "model",
    "parallel",
    "training",
    "evaluation",
    "report",
    "bench",
    "cluster",
    "api",
    "cli",
]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def layer_of(module):
    name = [*module.split("."), ""][1]
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_point_down():
    upward = []
    for file in set(ROOT.glob("gpn_dgl/**/*.py")) - set(ROOT.glob("gpn_dgl/__*__.py")):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gpn_dgl"):
                upward += [
                    (module, name.name)
                    for name in node.names
                    if layer_of(f"{node.module}.{name.name}") > layer_of(module)
                ]
    assert upward == []
