"""Node classification with uncertainty on large graphs: the Graph Posterior Network on DGL and DDP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpn_dgl import compat
from gpn_dgl.errors import GpnError
from gpn_dgl.settings import Settings

if TYPE_CHECKING:
    from gpn_dgl.api import Model, diffusion, evaluate, fit, load, prepare, read_graph
    from gpn_dgl.data.graph import Graph
    from gpn_dgl.data.scaling import FeatureScaling
    from gpn_dgl.model.dirichlet import Dirichlet
    from gpn_dgl.model.gpn import GPN

__version__ = "0.4.0"
__all__ = [
    "GPN",
    "Dirichlet",
    "FeatureScaling",
    "GpnError",
    "Graph",
    "Model",
    "Settings",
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
    **dict.fromkeys(["Model", "diffusion", "evaluate", "fit", "load", "prepare", "read_graph"], "api"),
}

compat.install()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
