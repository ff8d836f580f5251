"""What the commands print when they succeed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from gpn_dgl.api import Model

_SHOWN_NODES = 5


def train_summary(model: "Model", out: Path) -> str:
    metrics, predictions = model.metrics, model.predict()
    training, seconds = metrics["training"], metrics["timing"]["total_s"]
    lines = [
        f"Trained {training['epochs']} epochs in {seconds:.1f} s; kept epoch {training['best_epoch']}.",
        "",
        f"{'':<6}{'nodes':>10}{'accuracy':>10}{'ECE':>8}{'Brier':>8}{'NLL':>8}",
        *(_metrics_line(name, metrics[name]) for name in ("valid", "test")),
    ]
    if (auroc := metrics["test"]["unseen_auroc"]) is not None:
        unseen = metrics["test"]["unseen_nodes"]
        lines.append(
            f"{unseen:,} more test nodes are of unseen classes; low evidence finds them with AUROC {auroc:.1%}."
        )
    lines += ["", "Least evidence (epistemic):", *_node_lines(predictions, "epistemic")]
    lines += ["", "Most conflicting evidence (aleatoric):", *_node_lines(predictions, "aleatoric")]
    return "\n".join([*lines, "", f"All nodes are in {out / 'predictions.parquet'}"])


def _metrics_line(name: str, metrics: dict[str, Any]) -> str:
    start = f"{name:<6}{metrics['nodes']:>10,}"
    if metrics["accuracy"] is None:
        return start
    return f"{start}{metrics['accuracy']:>10.1%}{metrics['ece']:>8.1%}{metrics['brier']:>8.3f}{metrics['nll']:>8.3f}"


def _node_lines(predictions: "DataFrame", uncertainty: str) -> list[str]:
    return [f"{'node':>10}{'prediction':>12}{'confidence':>12}{'evidence':>12}"] + [
        f"{row.node_id:>10}{row.prediction:>12}{row.confidence:>12.1%}{row.evidence:>12.4g}"
        for row in predictions.nlargest(_SHOWN_NODES, uncertainty).itertuples()
    ]


def prepare_summary(manifest: dict[str, Any], out: Path) -> str:
    return (
        f"Wrote {manifest['nodes']:,} nodes and {manifest['edges']:,} edges to {out} in {manifest['shards']} shard(s)"
    )
