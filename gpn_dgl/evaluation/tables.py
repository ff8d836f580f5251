"""An evaluation's results as Markdown."""

from typing import Any

from gpn_dgl.markdown import markdown_table

_NOT_IN_PERCENT = ("brier", "nll", "set_size")
_WORDS = {word.lower(): word for word in ("AUROC", "AUPR", "AURC", "FPR95", "ECE", "NLL", "Brier")}
_FINDING = ["epistemic_auroc", "epistemic_aupr", "epistemic_fpr95", "epistemic_features_auroc", "aleatoric_auroc"]
_NOISES = {"bernoulli": "Bernoulli noise", "normal": "Normal noise"}
_SECTIONS = {
    "clean": ("Clean", ["accuracy", "class_auroc", "ece", "brier", "nll", "set_coverage", "set_size"]),
    "errors": (
        "Finding errors",
        [*(f"aleatoric_{name}" for name in ("auroc", "aupr", "fpr95", "aurc")), "epistemic_auroc"],
    ),
    "left-out": ("Left-out classes", ["accuracy", *_FINDING]),
    **{f"{kind} single": (f"{name}, one node at a time", ["accuracy", *_FINDING]) for kind, name in _NOISES.items()},
    **{f"{kind} 0.1": (f"{name} on 10% of the nodes", ["others_lose", *_FINDING]) for kind, name in _NOISES.items()},
    "random 0.5": ("Half the edges rewired at random", ["accuracy", "confidence", "ece"]),
    "dice 0.5": ("Half the edges moved between classes (DICE)", ["accuracy", "confidence", "ece"]),
}


def tables(results: dict[str, Any]) -> str:
    classes = ", ".join(map(str, results["conditions"]["left_out"] or ()))
    left_out = f"; left-out classes: {classes}" if classes else ""
    parts = [
        f"{results['data']['nodes']:,} nodes{left_out}. Mean ± standard deviation over the runs, "
        "on test nodes, in percent but for Brier, NLL and set size."
    ]
    for condition, (title, names) in _SECTIONS.items():
        if methods := results["results"].get(condition):
            names = [name for name in names if any(name in figures for figures in methods.values())]
            parts += [f"## {title}", markdown_table([_line(method, methods[method], names) for method in methods])]
    return "\n\n".join(parts) + "\n"


def _line(method: str, figures: dict[str, Any], names: list[str]) -> dict[str, str]:
    runs = max(figure["runs"] for figure in figures.values())
    return {"method": method, "runs": str(runs)} | {_heading(name): _cell(name, figures.get(name)) for name in names}


def _heading(name: str) -> str:
    return " ".join(_WORDS.get(word, word) for word in name.replace("epistemic_features", "features").split("_"))


def _cell(name: str, figure: dict[str, Any] | None) -> str:
    scale, digits = (1, 3) if name in _NOT_IN_PERCENT else (100, 1)
    values = [figure["mean"], figure["std"]] if figure else []
    return " ± ".join(f"{scale * value:.{digits}f}" for value in values if value is not None)
