"""A pane's verdict follows its removal, and integrated gradients takes a baseline from the form."""

import pytest
from playwright.sync_api import expect
from study_models import trained_case

pytestmark = pytest.mark.browser


def test_a_deleting_pane_is_judged_by_deleting_and_a_baseline_is_typed(serve, dashboard):
    case, page = trained_case(name="mine"), dashboard.page
    expected = case.verdict(case.explain(6, "occlusion", removal="delete"))
    dashboard.open(f"{serve(case)}?index=6&methods=integrated_gradients,occlusion&occlusion.removal=delete")
    expect(page.locator("#verdict-0")).to_contain_text("(nodes masked).")
    expect(page.locator("#verdict-1")).to_contain_text(f"{expected.headline} {expected.disagreement}")

    page.locator("#verdict-1 button").click()
    expect(page.locator("#judged-deletion .xtitle")).to_have_text("top nodes deleted")
    page.keyboard.press("Escape")

    dashboard.pane(0).get_by_role("button", name="Settings").click()
    page.get_by_role("dialog").get_by_label("baseline").fill("mean")
    page.get_by_role("button", name="Apply", exact=True).click()
    dashboard.settle("baseline=mean")
    dashboard.assert_painted(0, case.explain(6, "integrated_gradients", baseline="mean"))
