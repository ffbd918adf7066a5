import pytest
from dashboard import Dashboard
from playwright.sync_api import expect

import glassgraph as gg

pytestmark = pytest.mark.browser

TOKEN = "a-token-long-enough"


def test_a_colleague_opens_a_shared_view_behind_a_token_and_a_prefix(context, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_TOKEN", TOKEN)
    monkeypatch.setenv("GLASSGRAPH_PREFIX", "/lab/glassgraph")
    # Not the fixture, which allows no error: the browser logs each refusal that this test brings about.
    dashboard = Dashboard(context.new_page())
    case, page, asked = gg.load("karate"), dashboard.page, []
    server = gg.serve(case, port=0, block=False)
    page.on("request", lambda request: asked.append(request.url))
    try:
        page.goto(f"{server.url}?case=karate&index=5&methods=lrp")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        dashboard.settle("/lab/glassgraph/?case=karate&index=5&methods=lrp")
        dashboard.assert_painted(0, case.explain(5, "lrp"))
        assert TOKEN not in page.url

        refused = []

        def busy_once(route):
            if refused or '"answer.data"' not in route.request.post_data:
                return route.continue_()
            refused.append(route)
            return route.fulfill(status=503, json={"error": "The server is busy."})

        page.route(lambda url: "_dash-update-component" in url, busy_once)
        dashboard.type("6")
        dashboard.settle("index=6&")
        dashboard.assert_painted(0, case.explain(6, "lrp"))
        expect(page.locator("#message")).to_be_empty()
    finally:
        server.stop()
    dashboard.type("7")
    expect(page.locator("#message")).to_contain_text("cannot be reached")

    assert refused
    assert all(url.startswith((server.url, "data:", "blob:")) for url in asked), asked
    assert not any("Content Security Policy" in error for error in dashboard.errors)
    page.close()
