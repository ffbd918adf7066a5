"""A multi-label model and an edge task on the page."""

import page_cases
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_label_is_chosen_for_explain_and_find_and_an_edge_by_a_click(serve, dashboard):
    page, assays, payments = dashboard.page, page_cases.assays(), page_cases.payments()
    dashboard.open(serve(assays, payments) + "?methods=lrp")
    page.locator(".outputs > button", has_text="assay H").click()
    dashboard.settle("target=7")
    dashboard.assert_painted(0, assays.explain(0, "lrp", target=7))

    page.get_by_role("button", name="Find", exact=True).click()
    expect(page.locator("#find-matrix")).to_contain_text("not assay H")
    dashboard.choose("#find-target", "assay B")
    expect(page.locator("#find-key")).to_contain_text("not assay B")
    page.locator(".opener").nth(3).click()
    expect(page.locator("#subject-detail")).to_have_text(f"Why {assays.probabilities(3)[1]:.0%} for assay B?")

    dashboard.choose("#case", "payments")
    expect(page.locator("#subject-detail")).to_contain_text("Edge 0")
    dashboard.settle()
    box = dashboard.pane(0).locator(".pane-graph").bounding_box()
    parallel = dashboard.cy(0, "cy.$id('0-1-1').renderedMidpoint()")
    page.mouse.click(box["x"] + parallel["x"], box["y"] + parallel["y"])
    expect(page.locator("#subject-detail")).to_contain_text("Edge 1")
    assert dashboard.cy(0, "cy.edges('.focus').map(edge => edge.id())") == ["0-1-1"]
