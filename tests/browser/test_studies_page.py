"""Verdicts under the panes, and the Studies page, on a user's own model."""

import io
import re
import threading

import pandas as pd
import pytest
from playwright.sync_api import expect
from study_models import trained_case

import glassgraph as gg
from glassgraph import studies
from glassgraph.explainers import METHODS

pytestmark = pytest.mark.browser
BOX = "mark => mark.getBoundingClientRect().toJSON()"


@pytest.fixture(scope="module")
def case():
    return trained_case(name="mine", class_names=["<b>a</b>", "b", "c"])


@pytest.fixture(scope="module")
def url(serve, case):
    return serve(case, "infection")


def traces(chart):
    return chart.evaluate("plot => plot.data")


def click_on(page, mark):
    """Plotly takes clicks on a layer that lies over its marks."""
    # A chart that has just been mounted may still resize, which moves its marks and ends a hover.
    for attempt in range(200):
        mark.evaluate("mark => mark.scrollIntoView({block: 'center'})")
        box = mark.evaluate(BOX)
        spot = box["x"] + box["width"] / 2 + attempt % 2, box["y"] + box["height"] / 2
        page.mouse.move(*spot)
        page.wait_for_timeout(250)
        if page.locator(".hoverlayer .hovertext").count() and mark.evaluate(BOX) == box:
            break
    page.mouse.click(*spot)


def test_each_pane_has_a_verdict_with_its_numbers_one_click_away(dashboard, url, case):
    page = dashboard.page
    dashboard.open(f"{url}?case=mine&index=4&methods=lrp,random")
    expect(page.locator("#verdict-0")).to_contain_text("Beats random and structure (nodes masked).")
    expect(page.locator("#verdict-1")).to_contain_text("3 seeds disagree")

    page.locator("#verdict-0 button").click()
    expect(page.locator("#judged-insertion .scatterlayer .trace")).to_have_count(3)
    dashboard.choose("#judged-removal", "delete")
    expected = case.verdict(case.explain(4, "lrp"), removal="delete")
    expect(page.locator("#judged")).to_contain_text(expected.headline)
    expect(page.locator("#judged-deletion .xtitle")).to_have_text("top nodes deleted")
    drawn = traces(page.locator("#judged-deletion .js-plotly-plot"))
    for trace, outputs in zip(drawn, expected.deletion.values(), strict=True):
        assert trace["y"] == pytest.approx(outputs, abs=1e-5)


def test_a_study_is_run_saved_and_followed_to_its_nodes(dashboard, url, case):
    page = dashboard.page
    page.goto(f"{url}?case=mine&page=studies")
    page.get_by_role("button", name=re.compile("^Functional groups")).click()
    expect(page.locator("#study .refusal")).to_contain_text("needs molecules")
    page.get_by_role("button", name=re.compile("^Contributions")).click()
    expect(page.locator("#study .findings")).to_contain_text("of 30 predictions")

    page.get_by_label("count").fill("20")
    page.locator("#study-run").click()
    expected = studies.run(case, "contributions", count=20)
    expect(page.locator("#study .findings li")).to_have_text(expected.findings)
    expect(page).to_have_url(re.compile("studies-count=20"))
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").first.click()
    pd.testing.assert_frame_equal(
        pd.read_csv(io.BytesIO(download.value.path().read_bytes())), expected["ratios"]
    )

    click_on(page, page.locator("#study .js-plotly-plot").nth(1).locator(".barlayer .point").nth(1))
    behind = expected.behind["standing"][1]
    expect(page.locator(".study-behind button")).to_have_text([f"Node {node}" for node in behind])
    page.locator(".study-behind button").last.click()
    expect(page.locator("#subject-title")).to_have_text(f"Node {behind[-1]}")
    expect(page.locator(".study-behind")).to_be_hidden()


def test_a_point_opens_its_prediction(dashboard, url, case):
    page = dashboard.page
    page.goto(f"{url}?case=mine&page=studies&studies-name=contributions&studies-count=2")
    click_on(page, page.locator("#study .scatterlayer .point").last)
    node = studies.run(case, "contributions", count=2)["nodes"]["index"].iloc[-1]
    expect(page.locator("#subject-title")).to_have_text(f"Node {node}")


def test_a_study_shows_its_progress_and_can_be_cancelled(dashboard, url):
    page, stopped = dashboard.page, threading.Event()

    @gg.register("endless")
    def endless(field, _):
        try:
            while not stopped.wait(0.02):
                field.progress(0)
        finally:
            stopped.set()

    try:
        page.goto(
            f"{url}?case=mine&page=studies&studies-name=scoreboard&studies-count=1&studies-methods=lrp,endless"
        )
        expect(page.locator("#study-label")).to_have_text("Studying… 25%")
        page.locator("#study-cancel").click()
        expect(page.locator("#study")).to_contain_text("Cancelled")
        assert stopped.wait(30)
    finally:
        stopped.set()
        del METHODS["endless"]


def test_class_names_stay_text_and_outbreaks_are_drawn(dashboard, url):
    page = dashboard.page
    page.goto(f"{url}?case=mine&page=studies&studies-name=class_features")
    expect(page.locator("#study .js-plotly-plot").first.locator(".xtick text").first).to_have_text("<b>a</b>")
    page.goto(f"{url}?case=infection&page=studies&studies-name=infection&studies-count=3")
    third = page.locator("#study .js-plotly-plot").nth(2)
    expect(third.locator(".textpoint")).to_have_count(5)
    worked = studies.run(gg.load("infection"), "infection", count=3)["worked"]
    assert traces(third)[-1]["marker"]["color"] == pytest.approx(worked["lrp"][:5].tolist())
