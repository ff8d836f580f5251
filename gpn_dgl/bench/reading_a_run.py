"""Times `explain` and `report` once their imports are done."""

import numpy as np

from gpn_dgl.bench.measure import OURS, Measurement, clocked, peak_gib, repeated
from gpn_dgl.bench.workspace import Workspace
from gpn_dgl.parallel.group import Group
from gpn_dgl.report.doubts import Usual
from gpn_dgl.report.explanation import explained
from gpn_dgl.report.outcome import Outcome
from gpn_dgl.report.page import report_page
from gpn_dgl.settings import QUEUE_LENGTH
from gpn_dgl.training.outward import Outward
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained


def after_training(space: Workspace, _: Group) -> list[Measurement]:
    """On the run that the timed command left. Each explanation is of another node."""
    run = RunFolder(space.folder / "run")
    model, runs = Trained.read(run.model), space.request.runs
    graph, usual, rng = Outward.of_run(run, model), Usual.of_run(run, len(model.classes)), np.random.default_rng(0)

    def explain() -> str:
        return explained(graph, str(graph.finder.ids[rng.integers(graph.topology.nodes)]), usual).to_text()

    def page() -> str:
        return report_page(run, Outcome.of(run, model), QUEUE_LENGTH)

    explanations = Measurement("explain", OURS, repeated(lambda: clocked(explain), runs), None, peak_gib())
    seconds = repeated(lambda: clocked(page), runs)
    return [
        explanations,
        Measurement("report", OURS, seconds, None, peak_gib(), None, {"mb": len(page().encode()) / 1e6}),
    ]
