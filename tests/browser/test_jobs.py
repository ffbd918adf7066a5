"""Three jobs from start to end, as a new user does them. Any console error fails a test."""

from xml.etree import ElementTree

import pytest
from dashboard import Dashboard
from playwright.sync_api import expect

import glassgraph as gg
from glassgraph.service.predictions import number, written

pytestmark = pytest.mark.browser

DDT, DIOL = "Clc1ccc(cc1)C(c1ccc(Cl)cc1)C(Cl)(Cl)Cl", "Oc1ccc(cc1)C(c1ccc(O)cc1)C(Cl)(Cl)Cl"


@pytest.mark.real_data
def test_find_the_confident_mistakes_and_what_misled_the_model(gallery, dashboard):
    if not gg.gallery.RECIPES["cora"].available():
        pytest.skip("Cora is not in GLASSGRAPH_DATA")
    page, case = dashboard.page, gg.load("cora")
    confidence, predicted = case.model.eval()(case.data.x, case.data.edge_index).softmax(1).max(1)
    wrong = sorted((predicted != case.data.y).nonzero()[:, 0].tolist(), key=lambda node: -confidence[node])

    page.goto(gallery + "?page=gallery")
    page.locator(".tile").filter(has=page.get_by_text("Cora", exact=True)).click()
    dashboard.settle("case=cora&")
    page.get_by_role("button", name="Find", exact=True).click()
    page.get_by_role("button", name="Confident mistakes").click()
    expect(page.locator("#find-count")).to_have_text(f"{len(wrong)} of 2,708 nodes")
    expect(page.locator(".opener")).to_have_text(list(map(str, wrong[:20])))

    node, guess, truth = wrong[0], int(predicted[wrong[0]]), int(case.data.y[wrong[0]])
    page.locator(".opener").first.click()
    dashboard.settle(f"index={node}&")
    page.get_by_role("button", name=f"Why not {case.class_names[truth]}?").click()
    dashboard.settle(f"target={guess}&versus={truth}")
    expected = case.explain(node, case.default_methods[0], target=guess, versus=truth)
    for words, inside in [
        ("Its own features", expected.nodes == node),
        (f"Neighbours: {case.class_names[guess]}", case.data.y[expected.nodes] == guess),
    ]:
        row = page.locator("#accounts .bar-row", has_text=words)
        expect(row.locator(".number")).to_have_text(number(expected.node_scores[inside].sum().item()))

    page.go_back()
    page.go_back()
    expect(page.locator("#find-outcome")).to_have_value("Wrong")
    expect(page.locator(".opener").first).to_be_visible()


def test_change_an_insoluble_molecule_and_export_the_pair(gallery, dashboard):
    page, case = dashboard.page, gg.load("esol")
    dashboard.open(gallery + "?case=esol&methods=integrated_gradients")
    dashboard.type(DDT)
    expect(page.locator("#edit-value")).to_have_value(DDT)
    page.locator("#edit-value").fill(DIOL)
    page.get_by_role("button", name="Apply edit").click()
    dashboard.settle("edit=smiles:")
    predictions = [written(case.predict(smiles).tolist()) for smiles in (DDT, DIOL)]
    expect(page.locator(".outcome strong")).to_have_text([f"{value} log mol/L" for value in predictions])
    for pane, smiles in enumerate((DDT, DIOL)):
        scores = case.explain(smiles, "integrated_gradients").node_scores.tolist()
        assert dashboard.node_scores(pane) == pytest.approx(dict(enumerate(scores)), abs=1e-4)
    carbons = "cy.nodes('[label = \"\"]').map(atom => Object.values(atom.renderedPosition()).map(Math.round))"
    assert sorted(dashboard.cy(0, carbons)) == sorted(dashboard.cy(1, carbons))
    assert (
        dashboard.pane(0).locator(".pane-legend").inner_text()
        == dashboard.pane(1).locator(".pane-legend").inner_text()
    )

    page.get_by_role("button", name="Export").click()
    figure = ElementTree.fromstring(dashboard.download("SVG"))
    words = " ".join(figure.itertext())
    assert all(text in words for text in (*predictions, "before", "after", "atoms"))
    picture = dashboard.download("PNG")
    assert (picture[1:4], int.from_bytes(picture[16:20])) == (b"PNG", 3 * int(figure.get("width")))
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".pane:visible")).to_have_count(1)


def test_choose_among_four_explainers_and_send_the_view(gallery, dashboard, context):
    page, case = dashboard.page, gg.load("topics")
    methods = {"lrp": "LRP", "grad_cam": "Grad-CAM", "occlusion": "Occlusion", "random": "Random"}
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    dashboard.open(gallery + "?methods=lrp")
    for count, title in enumerate(list(methods.values())[1:], 2):
        dashboard.choose("#methods", title)
        page.keyboard.press("Escape")
        expect(page.locator(".pane:visible")).to_have_count(count)
    dashboard.settle("methods=" + ",".join(methods))
    grades = [case.verdict(case.explain(case.default_index, method)).grade for method in methods]
    assert grades[0] == "faithful" != grades[-1]
    expect(page.locator(".pane-verdict .fact")).to_have_text([grade.capitalize() for grade in grades])

    dashboard.choose("#scale", "One scale for all")
    dashboard.settle("scale=shared")
    page.locator("#layer").get_by_role("button", name="2").click()
    page.get_by_role("slider").press("Home")
    dashboard.settle("top=1")
    page.get_by_role("button", name="Export").click()
    page.get_by_role("button", name="Copy the link").click()
    expect(page.locator("#keep-status")).to_have_text("Copied the link.")

    colleague = Dashboard(context.new_page())
    colleague.open(page.evaluate("navigator.clipboard.readText()"))
    painted = "cy.elements().map(item => [item.id(), item.data('score'), item.data('colour')])"
    assert [colleague.cy(pane, painted) for pane in range(4)] == [
        dashboard.cy(pane, painted) for pane in range(4)
    ]
    colleague.page.close()
    assert colleague.errors == []
