"""The package keeps its shape."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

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
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for file in ROOT.glob("gpn_dgl/**/*.py")
    if not file.match("gpn_dgl/__*__.py")
}


def imported_by(file):
    """Within functions too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (node.module, *(f"{node.module}.{name.name}" for name in node.names))


IMPORTS = {
    module: {name for name in imported_by(file) if name.startswith("gpn_dgl.")} for module, file in FILES.items()
}


def layer_of(module):
    name = module.split(".")[1]
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_point_down():
    upward = [(module, other) for module in IMPORTS for other in IMPORTS[module] if layer_of(other) > layer_of(module)]
    assert upward == []


def test_no_imports_go_round_in_a_circle():
    among_modules = {module: others & FILES.keys() for module, others in IMPORTS.items()}
    assert set(TopologicalSorter(among_modules).static_order()) == FILES.keys()


def test_the_manual_lists_the_layers_in_their_order():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    assert re.findall(r"\w+", " ".join(rows)) == LAYERS[::-1]
