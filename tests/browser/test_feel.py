"""Access, themes, size and late answers."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import glassgraph as gg

pytestmark = pytest.mark.browser

PAGES = {
    "Find": "#map-graph:visible",
    "Gallery": ".tile",
    "Studies": "#study-list button",
    "Open your data": ".drop",
}


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    return [
        (finding["id"], [node["html"][:160] for node in finding["nodes"][:3]])
        for finding in found
        if finding["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_1280_pixels_and_has_no_serious_axe_finding(gallery, dashboard, scheme):
    page, problems = dashboard.page, {}

    def inspect(name):
        page.wait_for_function("() => document.getAnimations().length === 0")
        too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
        problems[name] = serious_findings(page) + ["too wide"] * too_wide

    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme=scheme)
    dashboard.open(gallery + "?case=karate&methods=lrp,walks&edit=remove:0")
    expect(page.locator("html")).to_have_attribute("data-theme", scheme)
    expect(page.locator(".pane-verdict .fact")).to_have_count(4)
    inspect("Explain")
    if scheme == "light":
        dashboard.pane(0).get_by_role("button", name="Settings").click()
        expect(page.get_by_role("dialog")).to_have_css("opacity", "1")
        inspect("Settings")
        page.keyboard.press("Escape")
    for name, awaited in PAGES.items():
        page.get_by_role("navigation").get_by_role("button", name=name).click()
        page.wait_for_selector(awaited)
        inspect(name)
    assert not any(problems.values()), str(problems)


def test_the_keyboard_reads_and_explains_nodes_and_a_late_answer_loses(gallery, dashboard):
    page, case = dashboard.page, gg.load("topics")
    expected = case.explain(case.default_index, "lrp")
    scores = dict(zip(expected.nodes.tolist(), expected.node_scores.abs().tolist(), strict=True))
    strongest = max(set(scores) - {case.default_index}, key=scores.get)
    dashboard.open(gallery + "?methods=lrp")

    held = []
    page.route(
        re.compile("_dash-update-component"),
        lambda route: held.append(route) if '"index":"7"' in route.request.post_data else route.continue_(),
    )
    with page.expect_request(lambda request: '"index":"7"' in (request.post_data or "")):
        dashboard.type("7")
    stage = dashboard.pane(0).get_by_role("application")
    stage.press("ArrowDown")
    stage.press("ArrowDown")
    expect(dashboard.pane(0).locator(".readout-title")).to_contain_text(case.node_names[strongest])
    stage.press("Enter")
    dashboard.settle(f"index={strongest}&")
    with page.expect_response(lambda response: response.request == held[0].request):
        held[0].continue_()
    expect(page.locator("#feature-node")).to_have_value(f"{case.node_names[strongest]} ({strongest})")
    expect(page.locator("#subject-title")).to_have_text(case.node_names[strongest])
    page.unroute_all(behavior="ignoreErrors")


def test_a_large_field_says_what_is_hidden_and_can_be_expanded(gallery, dashboard):
    page, case = dashboard.page, gg.load("topics")
    whole = next(e for e in case.explain_many(range(600), "lrp") if 80 < len(e.nodes) <= 150)
    dashboard.open(gallery + f"?index={whole.index}&methods=lrp")
    drawn, sizes = dashboard.node_scores(0), whole.node_scores.abs()
    share = 1 - sum(map(abs, drawn.values())) / sizes.sum().item()
    expect(page.locator("#drawing-key")).to_contain_text(f"{len(sizes) - len(drawn)} hidden")
    expect(dashboard.pane(0)).to_contain_text(f"hidden nodes hold {share:.0%} of the relevance")
    page.get_by_role("button", name="Show more").click()
    dashboard.settle("nodes=150")
    assert len(dashboard.node_scores(0)) == len(sizes)


def test_the_first_load_is_under_two_megabytes(gallery, browser):
    context = browser.new_context()
    page = context.new_page()
    page.goto(gallery)
    page.wait_for_selector("#occlusion .trace", timeout=120_000)
    sent = page.evaluate(
        "performance.getEntries().reduce((sum, entry) => sum + (entry.encodedBodySize ?? 0), 0)"
    )
    context.close()
    assert 1e6 < sent < 2e6
