"""Node classification with uncertainty on large graphs: the Graph Posterior Network on DGL and DDP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpn_dgl import compat
from gpn_dgl.data.tables.source import Tables
from gpn_dgl.errors import GpnError
from gpn_dgl.settings import Settings

if TYPE_CHECKING:
    from gpn_dgl.api.commands import diffusion, evaluate, fit, load, prepare
    from gpn_dgl.api.model import Model
    from gpn_dgl.data.graph import Graph
    from gpn_dgl.data.read import read_graph
    from gpn_dgl.data.scaling import FeatureScaling
    from gpn_dgl.model.dirichlet import Dirichlet
    from gpn_dgl.model.gpn import GPN
    from gpn_dgl.report.explanation import Explanation

__version__ = "0.5.0"
__all__ = [
    "GPN",
    "Dirichlet",
    "Explanation",
    "FeatureScaling",
    "GpnError",
    "Graph",
    "Model",
    "Settings",
    "Tables",
    "diffusion",
    "evaluate",
    "fit",
    "load",
    "prepare",
    "read_graph",
]

# Imported on first use, so that `--help` does not wait for torch.
_MODULE_OF = {
    "GPN": "model.gpn",
    "Dirichlet": "model.dirichlet",
    "FeatureScaling": "data.scaling",
    "Graph": "data.graph",
    "Explanation": "report.explanation",
    "Model": "api.model",
    "read_graph": "data.read",
    **dict.fromkeys(["diffusion", "evaluate", "fit", "load", "prepare"], "api.commands"),
}

compat.install()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
