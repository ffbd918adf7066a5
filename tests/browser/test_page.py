"""The gallery in a browser, with real clicks. Any console error fails a test."""

import re

import pytest
from dashboard import by_ends
from playwright.sync_api import expect

import glassgraph as gg
from glassgraph.evaluation import contribution_ratios

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def topics():
    return gg.load("topics")


def test_the_first_screen_is_a_finished_explanation(serve, dashboard, topics, monkeypatch):
    monkeypatch.delenv("GLASSGRAPH_DATA", raising=False)
    page, url, requested = dashboard.page, serve(), []
    page.on("request", lambda request: requested.append(request.url))
    dashboard.open(url)
    explanations = [
        topics.explain(topics.default_index, method, **own) for method, own in topics.default_settings.items()
    ]
    for pane, explanation in enumerate(explanations):
        dashboard.assert_painted(pane, explanation)
    first = explanations[0]
    expect(page.locator("#device")).to_have_text(str(topics.device).upper())

    expect(page.locator("#occlusion .scatterlayer .trace")).to_have_count(len(explanations) + 2)
    assert dashboard.traces("occlusion")[0]["y"] == pytest.approx(
        topics.deletion_curve(first, points=21).outputs, abs=1e-5
    )
    expect(page.locator("#contributions .barlayer .trace")).to_have_count(len(explanations))
    shares, itself = (
        dashboard.traces("contributions")[0]["x"],
        first.nodes.tolist().index(topics.default_index),
    )
    assert (shares[0], sum(shares)) == pytest.approx((contribution_ratios(first)[itself].item(), 1), abs=1e-5)
    word = topics.feature_names[int(first.feature_scores.to_dense()[itself].abs().argmax())]
    expect(page.locator("#features .bar-row").first).to_contain_text(word)
    expect(page.locator("#accounts")).to_contain_text("Stabiliser")
    assert all(address.startswith((url, "data:", "blob:")) for address in requested)


def test_panes_pan_zoom_and_hover_together(gallery, dashboard, topics):
    page, node = dashboard.page, topics.default_index
    dashboard.open(gallery + "?methods=lrp,sensitivity")
    page.mouse.move(*dashboard.spot(node))
    for pane in (0, 1):
        score = float(dashboard.pane(pane).locator(".readout-score").inner_text().replace("−", "-"))
        assert score == pytest.approx(dashboard.node_scores(pane)[node], rel=0.05)

    viewport = "[cy.zoom(), cy.pan().x, cy.pan().y]"
    fitted = dashboard.cy(0, viewport)
    box = dashboard.pane(1).locator(".pane-graph").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + box["height"] - 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + box["height"] - 40, steps=4)
    page.mouse.up()
    assert dashboard.cy(0, viewport) == dashboard.cy(1, viewport) != fitted
    page.mouse.wheel(0, -200)
    page.wait_for_function(
        "zoom => document.getElementById('graph-0')._cyreg.cy.zoom() > zoom", arg=fitted[0]
    )
    assert dashboard.cy(0, viewport) == dashboard.cy(1, viewport)
    page.get_by_role("button", name="Fit", exact=True).click()
    assert dashboard.cy(1, viewport) == fitted


def test_search_class_layer_and_settings_reach_the_explanation_and_the_address(gallery, dashboard, topics):
    page = dashboard.page
    dashboard.open(gallery + "?methods=lrp")
    page.locator("#search").fill(topics.node_names[300].upper())
    page.locator('#listing [data-index="300"]').click()
    dashboard.settle("index=300")
    dashboard.choose("#target", topics.class_names[2])
    dashboard.settle("target=2")
    dashboard.choose("#versus", topics.class_names[4])
    dashboard.settle("versus=4")
    dashboard.pane(0).get_by_role("button", name="Settings").click()
    dashboard.choose(page.get_by_role("dialog").get_by_label("rule", exact=True), "gamma")
    page.get_by_role("button", name="Apply", exact=True).click()
    dashboard.settle("lrp.rule=gamma")
    expected = topics.explain(300, "lrp", target=2, versus=4, rule="gamma")
    dashboard.assert_painted(0, expected)

    before = page.url
    page.locator("#layer").get_by_role("button", name="2").click()
    dashboard.settle("layer=2")
    second_layer = pytest.approx(by_ends(expected, expected.layer_edge_scores[1]), abs=1e-5)
    assert dashboard.edge_scores(0) == second_layer
    assert page.url == before + "&layer=2"
    page.go_back()
    dashboard.settle(re.compile("versus=4$"))
    expect(page.get_by_role("button", name="All layers")).to_have_attribute("aria-pressed", "true")
    dashboard.assert_painted(0, topics.explain(300, "lrp", target=2, versus=4))
    page.go_forward()
    dashboard.open(page.url)
    assert dashboard.edge_scores(0) == second_layer


def test_bad_input_gets_one_message_and_the_page_goes_on(gallery, dashboard):
    page, message = dashboard.page, dashboard.page.locator("#message")
    dashboard.open(gallery + "?case=../gallery/bundles/karate")
    expect(message).to_contain_text("Unknown case '../gallery/bundles/karate'")
    dashboard.open(gallery + "?case=esol&methods=lrp,lpr")
    expect(message).to_contain_text("Unknown method 'lpr'")
    dashboard.settle("case=esol")
    method = dashboard.pane(0).get_attribute("data-method")

    before = dashboard.node_scores(0)
    for typed, words in [("C1CC", "not a valid SMILES"), ("999999", "999999")]:
        dashboard.type(typed)
        expect(message).to_contain_text(words)
        dashboard.settle()
        assert dashboard.node_scores(0) == before
    dashboard.type("C")
    expect(message).to_be_hidden()
    assert dashboard.cy(0, "cy.nodes().map(atom => atom.style('label'))") == ["CH₄"]

    dashboard.pane(0).get_by_role("button", name="Settings").click()
    page.get_by_role("dialog").get_by_label("steps", exact=True).fill("much")
    page.get_by_role("button", name="Apply", exact=True).click()
    expect(page.locator("#settings-error")).to_contain_text(f"{method} cannot take steps='much'")


def test_a_method_that_does_not_apply_says_why(gallery, dashboard, topics):
    page, reason = dashboard.page, topics.methods()["attention"]
    dashboard.open(gallery + "?methods=lrp,attention", finished=False)
    expect(dashboard.pane(1).locator(".pane-message")).to_contain_text(reason)
    dashboard.assert_painted(0, topics.explain(topics.default_index, "lrp"))
    page.locator("#methods").click()
    expect(page.get_by_role("option").filter(has_text=topics.methods()["cam"])).to_have_attribute(
        "data-combobox-disabled", "true"
    )
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Methods").click()
    expect(page.locator("#report")).to_contain_text(reason)


def test_links_types_and_directed_graphs(gallery, dashboard):
    page = dashboard.page
    links = gg.load("topics-links")
    source, destination = links.default_index
    dashboard.open(gallery + "?case=topics-links&methods=lrp")
    assert set(dashboard.cy(0, "cy.$('.focus').map(node => +node.id())")) == {source, destination}
    other = min(set(dashboard.node_scores(0)) - {source, destination})
    dashboard.click_node(other)
    dashboard.settle(f"index={source},{other}")
    expected = links.explain((source, other), "lrp")
    scores = dict(zip(expected.nodes.tolist(), expected.node_scores.tolist(), strict=True))
    assert dashboard.node_scores(0)[other] == pytest.approx(scores[other], abs=1e-5)

    dashboard.choose("#case", gg.gallery.RECIPES["dishes"].title)
    dashboard.settle("case=dishes")
    expect(page.locator("#drawing-key")).to_contain_text(re.compile("dish.*ingredient.*technique"))
    assert len(set(dashboard.cy(0, "cy.nodes().map(node => node.style('shape'))"))) == 3

    infection = gg.load("infection")
    dashboard.open(gallery + "?case=infection&methods=lrp")
    dashboard.assert_painted(0, infection.explain(infection.default_index, "lrp"), directed=True)
    assert set(dashboard.cy(0, "cy.edges().map(edge => edge.style('target-arrow-shape'))")) == {"triangle"}


def test_walks_are_listed_and_traced_and_methods_show_their_checks(gallery, dashboard, topics):
    page, node = dashboard.page, topics.default_index
    dashboard.open(
        gallery + "?methods=walks,lime,gnn_explainer&gnn_explainer.epochs=10&gnn_explainer.seeds=2"
    )
    expect(dashboard.pane(1)).to_contain_text(
        f"R² of the fit {topics.explain(node, 'lime').details['r2']:.2f}"
    )
    expect(dashboard.pane(2)).to_contain_text("spread over seeds")
    walks = topics.explain(node, "walks").details["walks"]
    expect(page.locator("[data-walk]")).to_have_count(len(walks))
    page.locator("[data-walk]").first.hover()
    assert set(dashboard.cy(1, "cy.nodes('.traced').map(node => +node.id())")) == set(
        max(walks, key=lambda walk: abs(walk[1]))[0]
    )


def test_maps_and_simple_models(gallery, dashboard, topics):
    page = dashboard.page
    dashboard.open(gallery)
    page.get_by_role("tab", name="Inside the model").click()
    expect(page.locator("#activations .hm")).to_have_count(1)
    states = topics.activations(topics.default_index)[0].values
    assert [value for row in dashboard.traces("activations")[0]["z"] for value in row] == pytest.approx(
        states.flatten().tolist(), abs=1e-5
    )
    name, weights = list(topics.weights().items())[-1]
    dashboard.choose("#weights-layer", name)
    expect(page.locator("#weights-note")).to_contain_text(f"{len(weights)} rows")

    page.get_by_role("tab", name="Simple models").click()
    expect(page.locator("#linear-model")).to_contain_text("Agrees with the GNN")
    expect(page.locator("#decision-tree li").first).to_be_visible()
