"""The report on a run: one HTML file that needs no other."""

import base64
import hashlib
import math
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from gpn_dgl.report.charts import charts
from gpn_dgl.report.doubts import CAUSES
from gpn_dgl.report.outcome import Outcome
from gpn_dgl.settings import as_typed
from gpn_dgl.text import shortened
from gpn_dgl.training.run_folder import RunFolder

_LONGEST_TEXT = 120


def report_page(run: RunFolder, outcome: Outcome, queue_length: int) -> str:
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"number": _number, "text": _text, "typed": as_typed}
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    metrics = run.read_metrics()
    return pages.from_string(template).render(
        name=run.path.name,
        data=run.data_sizes(),
        metrics=metrics,
        settings=outcome.model.settings.to_dict(),
        is_whole=outcome.record is not None,
        judged=outcome.judged_role and outcome.judged_role.word,
        classes=outcome.by_class(),
        charts=charts(outcome, run.read_log(), metrics["training"]["best_epoch"]),
        causes=[(cause, CAUSES[cause], int(has_it.sum())) for cause, has_it in outcome.causes.items()],
        queue=outcome.review_queue(queue_length).to_pylist(),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _number(value: float | None, form: str = ",") -> str:
    return "–" if value is None or math.isnan(value) else format(value, form)


def _text(value: Any) -> str:
    return "" if value is None else shortened(str(value), _LONGEST_TEXT)
