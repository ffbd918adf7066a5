"""Comparing, editing and finding in a browser."""

import re

import pytest
from dashboard import by_ends
from playwright.sync_api import expect

import glassgraph as gg

pytestmark = pytest.mark.browser


def test_copy_pin_subtract_and_lasso(gallery, dashboard):
    page, case = dashboard.page, gg.load("topics")
    node = case.default_index
    dashboard.open(gallery + "?methods=lrp")
    dashboard.pane(0).get_by_role("button", name="Copy").click()
    dashboard.settle("methods=lrp,lrp")
    dashboard.pane(1).get_by_role("button", name="Settings").click()
    dashboard.choose(page.get_by_role("dialog").get_by_label("Class", exact=True), case.class_names[3])
    page.get_by_role("button", name="Apply", exact=True).click()
    dashboard.settle("2.target=3")
    page.get_by_role("button", name="Difference").click()
    dashboard.settle("difference=true")
    first, second = case.explain(node, "lrp"), case.explain(node, "lrp", target=3)
    gaps = dict(zip(first.nodes.tolist(), (second.node_scores - first.node_scores).tolist(), strict=True))
    assert dashboard.node_scores(1) == pytest.approx(gaps, abs=1e-5)

    page.get_by_role("button", name="Lasso").click()
    dashboard.loop(*dashboard.spot(node), 12)
    dashboard.settle(re.compile(f"group={node}(&|$)"))
    expect(page.locator("#accounts")).to_contain_text("Lost when all are masked")

    dashboard.pane(0).get_by_role("button", name="Pin").click()
    dashboard.settle(f"1.index={node}")
    other = min(set(gaps) - {node})
    dashboard.click_node(other, pane=1)
    dashboard.settle(f"index={other}&")
    assert [dashboard.cy(pane, "+cy.$('.focus').id()") for pane in (0, 1)] == [node, other]
    dashboard.pane(0).get_by_title("Close this pane").click()
    dashboard.settle("methods=lrp&")


def test_the_slider_and_the_stepper_need_no_server(gallery, dashboard):
    page, case = dashboard.page, gg.load("topics")
    expected = case.explain(case.default_index, "lrp")
    dashboard.open(gallery + "?methods=lrp")
    expect(page.locator("#verdict-0 .fact")).to_be_visible()
    asked = []
    page.on("request", lambda request: '"request"' in (request.post_data or "") and asked.append(request))
    page.locator("#layer").get_by_role("button", name="1").click()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.get_by_role("slider").press(key)
    dashboard.settle("layer=1&top=3")
    assert dashboard.edge_scores(0) == pytest.approx(
        by_ends(expected, expected.layer_edge_scores[0]), abs=1e-5
    )
    leaders = expected.nodes[expected.node_scores.abs().topk(3).indices].tolist()
    assert dashboard.cy(0, "cy.nodes('[!faint]').map(node => +node.id())") == sorted(leaders)
    assert asked == []


def test_make_a_person_immune_test_an_explanation_and_find_the_smallest_change(gallery, dashboard):
    page, case = dashboard.page, gg.load("infection")
    graph, node = case.default_index
    data, outcome = case.graph(case.default_index), page.locator(".outcome strong")
    (cause,) = data.edge_index[0, data.edge_truth & (data.edge_index[1] == node)].tolist()
    dashboard.open(gallery + "?case=infection&methods=lrp")
    page.mouse.click(*dashboard.spot(node), button="right")
    page.get_by_role("button", name="Make immune").click()
    expect(outcome).to_have_text([re.compile("Sick"), re.compile("Healthy")])
    assert dashboard.cy(1, f"cy.$id('{node}').data('label')") == f"{node} immune"
    page.get_by_role("button", name="Undo").click()
    expect(outcome).to_have_count(0)

    page.get_by_role("button", name="Smallest change").click()
    dashboard.settle(f"edit=cut:{cause},{node}")
    expect(page.locator("#trial")).to_have_text("Deleting 1 edge makes it Healthy. No smaller set does.")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#trial")).to_be_empty()

    dashboard.pane(0).get_by_role("button", name="Test this explanation").click()
    dashboard.settle(f"edit=remove:{cause}")
    expect(outcome.last).to_contain_text("Healthy")
    page.get_by_role("button", name="Reset").click()
    expect(outcome).to_have_count(0)

    dashboard.choose("#edit-kind", "Change a feature")
    dashboard.choose("#edit-other", "immune = -1")
    expect(page.locator("#edit-value")).to_have_value("-1")
    page.locator("#edit-value").fill("1")
    page.keyboard.press("Enter")
    dashboard.settle(f"index={graph},{node}&methods=lrp&edit=set:{node},1,1")


def test_the_table_the_matrix_and_the_maps_share_one_selection(gallery, dashboard):
    page, case = dashboard.page, gg.load("karate")
    predicted, openers = (
        case.predict_many(range(34)).argmax(1),
        page.locator(".opener .muted, .opener .clip:only-child"),
    )
    page.goto(gallery + "?case=karate&page=find")
    page.locator(".matrix tbody tr").nth(1).locator("td").nth(1).click()
    expect(openers).to_have_text([str(n) for n in range(34) if predicted[n] == case.data.y[n] == 1])
    page.get_by_role("button", name="Clear the filters").click()
    expect(page.locator("#find-count")).to_contain_text("34 of 34")

    def spot(name, node):
        box = page.locator(f"#map-{name} .map").bounding_box()
        x, y = page.evaluate("([name, index]) => glassgraph.mapPixel(name, index)", [name, str(node)])
        return box["x"] + x, box["y"] + y

    expect(page.locator("#map-graph")).to_be_visible()
    (x, y), places = spot("graph", 0), {node: spot("graph", node) for node in range(34)}
    dashboard.loop(x, y, 45)
    inside = [node for node, (a, b) in places.items() if max(abs(a - x), abs(b - y)) < 45]
    expect(openers).to_have_text(list(map(str, inside)))
    page.mouse.click(*spot("embedding", 0))
    dashboard.settle(re.compile("index=0&(?!.*page=)"))
