"""The report, in a headless Chromium that has no network."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import precision_recall_fscore_support

import gpn_dgl
from gpn_dgl.cli import main
from gpn_dgl.report.outcome import Outcome
from gpn_dgl.training.run_folder import RunFolder
from gpn_dgl.training.saved import Trained
from tests.support import STORED, arrays, fit, frames

IDS = {
    "n0": "<script>alert(1)</script>",
    "n1": "=1+1",
    "n2": '"><img src=x onerror=alert(1)>',
    "n3": "{{ 1 + 1 }}&amp;",
}
LABELS = {"class 0": "</svg><b>$x^$", "class 1": "_截篮"}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path and os.environ.get("GPN_DGL_TEST_CHROMIUM") != "required":
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a file. The test fails if the page asks for another, logs anything or shows a dialog."""
    page, events = browser.new_context(offline=True).new_page(), []
    for name in ("console", "pageerror", "dialog", "request"):
        page.on(name, lambda event: events.append(event))
    yield lambda file: page.goto(file.as_uri()) and page
    assert len(events) == 1, events
    page.context.close()


@pytest.fixture(scope="module")
def tables():
    nodes, edges = frames(300, features=2)
    return nodes.replace(IDS | LABELS), edges.replace(IDS)


@pytest.fixture(scope="module")
def model(tables):
    return fit(tables)


def column(page, table, place):
    return page.locator(f"#{table} tbody tr:visible td:nth-child({place})").all_text_contents()


def test_every_part_is_drawn_and_users_text_stays_text(model, opened):
    assert main(["report", str(model.path)]) == 0
    page = opened(model.path / "report.html")
    assert page.locator("figure h2").all_text_contents() == [
        "Reliability",
        "Accuracy against coverage",
        "Aleatoric against epistemic",
        "Latent space",
        "Training curves: loss",
        "Training curves: accuracy",
    ]
    assert all(chart.bounding_box()["height"] > 200 for chart in page.locator("figure svg").all())
    assert page.locator("figure", has_text="Latent space").locator("use").count() >= 300
    assert set(IDS.values()) <= set(column(page, "queue", 2))
    assert column(page, "classes", 1) == ["</svg><b>$x^$", "_截篮", "class 2"]
    assert (page.locator("script").count(), page.locator("img, b").count()) == (1, 0)


def test_the_queue_sorts_and_filters(model, opened, tmp_path):
    page, queue = opened(model.report(tmp_path / "r.html", queue=50)), model.review_queue(50)
    assert column(page, "queue", 2) == queue.node_id.tolist()
    for ascending in (True, False):
        page.locator("#queue").get_by_role("button", name="own evidence").click()
        assert (
            column(page, "queue", 2)
            == queue.sort_values("epistemic_features", ascending=not ascending).node_id.tolist()
        )
    page.locator("#queue").get_by_role("button", name="doubts").click()
    assert column(page, "queue", 3) == sorted(queue.doubts)
    page.fill("#filter", "ODD f")
    assert 0 < len(column(page, "queue", 2)) == queue.doubts.str.contains("odd f").sum() < 50


def test_the_figures_are_those_of_scikit_learn_and_of_the_metrics(model, tables):
    outcome = Outcome.of(RunFolder(model.path), Trained.read(model.path / "model.safetensors"))
    test = model.predict().assign(label=tables[0].label)[tables[0].split == "test"]
    ours = [[row[name] for row in outcome.by_class()] for name in ("precision", "recall", "f1", "nodes")]
    np.testing.assert_allclose(ours, precision_recall_fscore_support(test.label, test.prediction))
    confidence, accuracy, sizes = outcome.reliability()
    assert np.average(np.abs(confidence - accuracy), weights=sizes) == pytest.approx(model.metrics["test"]["ece"])
    surest = test.nlargest(50, "confidence")
    coverage, accuracy = outcome.accuracy_by_coverage("confidence")
    assert (coverage[49], accuracy[49]) == (0.5, (surest.label == surest.prediction).mean())
    assert accuracy[-1] == pytest.approx(model.metrics["test"]["accuracy"])


@pytest.mark.parametrize("kind", ["only training nodes", "an earlier release"])
def test_a_run_with_less_to_show_has_a_report_too(opened, tmp_path, kind):
    only_training = {name: values for name, values in arrays().items() if name not in ("valid_idx", "test_idx")}
    model = gpn_dgl.load(STORED / "model-2") if kind == "an earlier release" else fit(only_training, latent=1)
    page = opened(model.report(tmp_path / "r.html"))
    assert page.locator("figure").count() == 3
    assert len(column(page, "queue", 2)) == len(model.predict())
