"""What the commands print when they succeed."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpn_dgl.text import aligned, printable

if TYPE_CHECKING:
    from gpn_dgl.api.model import Model
    from gpn_dgl.cluster.doctor import Finding

_SHOWN_NODES = 5


def train_summary(model: "Model", out: Path) -> str:
    metrics = model.metrics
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
    if "set_size" in (test := metrics["test"]):
        lines.append(
            f"Prediction sets for 90% hold the class of {test['set_coverage']:.1%} of the test nodes, "
            f"with {test['set_size']:.2f} classes on average."
        )
    lines += ["", "Least evidence (epistemic):", *_node_lines(model, "epistemic")]
    lines += ["", "Most conflicting evidence (aleatoric):", *_node_lines(model, "aleatoric")]
    run = shlex.quote(str(out))
    lines += ["", f"All nodes are in {out / 'predictions.parquet'}"]
    return "\n".join([*lines, f"See also `gpn-dgl report {run}` and `gpn-dgl explain {run} NODE`"])


def _metrics_line(name: str, metrics: dict[str, Any]) -> str:
    start = f"{name:<6}{metrics['nodes']:>10,}"
    if metrics["accuracy"] is None:
        return start
    return f"{start}{metrics['accuracy']:>10.1%}{metrics['ece']:>8.1%}{metrics['brier']:>8.3f}{metrics['nll']:>8.3f}"


def _node_lines(model: "Model", uncertainty: str) -> list[str]:
    import pyarrow as pa
    from pyarrow.compute import select_k_unstable

    from gpn_dgl.training.run_folder import RunFolder
    from gpn_dgl.training.tables import read_table

    def least_sure(table: pa.Table) -> pa.Table:
        order = [(uncertainty, "descending"), ("node_id", "ascending")]
        return table.take(select_k_unstable(table, _SHOWN_NODES, order))

    columns = ["node_id", "prediction", "confidence", "evidence", uncertainty]
    shown = least_sure(pa.concat_tables(map(least_sure, read_table(RunFolder(model.path).predictions, columns))))
    rows = [
        [printable(row["node_id"]), printable(row["prediction"]), f"{row['confidence']:.1%}", f"{row['evidence']:.4g}"]
        for row in shown.to_pylist()
    ]
    return [f"  {line}" for line in aligned([["node", "prediction", "confidence", "evidence"], *rows], text_columns=2)]


def prepare_summary(manifest: dict[str, Any], out: Path) -> str:
    return (
        f"Wrote {manifest['nodes']:,} nodes and {manifest['edges']:,} edges to {out} in {manifest['shards']} shard(s)"
    )


def doctor_summary(description: str, findings: list["Finding"]) -> str:
    lines = [f"{'ok' if finding.ok else 'FAILED':<8}{finding.subject}: {finding.text}" for finding in findings]
    return "\n".join([description, "", *lines])
