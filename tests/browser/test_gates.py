"""GraphMask and erasure search on the page."""

import json
import threading

import networkx as nx
import pytest
from playwright.sync_api import expect
from test_service import small_case

import glassgraph as gg
from glassgraph.explainers.gate_store import GateStore

pytestmark = pytest.mark.browser

ARROWS = """cy.edges().toArray().flatMap(e => [
    ...(e.hasClass("forward") ? [[+e.data("source"), +e.data("target")]] : []),
    ...(e.hasClass("backward") ? [[+e.data("target"), +e.data("source")]] : [])])"""


def test_step_through_the_layers_and_follow_a_kept_path(gallery, dashboard):
    page, case = dashboard.page, gg.load("karate")
    explanations = (case.explain(node, "erasure") for node in range(34))
    expected = max(explanations, key=lambda explanation: explanation.details["on_kept_path"].sum())
    dashboard.open(gallery + f"?case=karate&index={expected.index}&methods=erasure")
    expect(dashboard.pane(0).locator(".pane-facts .good")).to_contain_text("the masked model agrees")
    for layer, kept in enumerate(expected.layer_edge_scores.bool(), 1):
        page.locator("#layer").get_by_role("button", name=str(layer)).click()
        assert sorted(dashboard.cy(0, ARROWS)) == sorted(expected.edge_index.T[kept].tolist())
        expect(dashboard.pane(0)).to_contain_text(
            f"{kept.sum()} of {expected.reach[layer - 1].sum()} messages"
        )
    path = page.locator(".path").first
    path.hover()
    walk = json.loads(path.get_attribute("data-walk"))
    assert walk[-1] == expected.index
    assert walk[:2] in expected.edge_index.T[expected.edge_scores.bool()].tolist()
    assert set(dashboard.cy(0, "cy.nodes('.traced').map(node => +node.id())")) == set(walk)


def test_fitting_gates_is_a_job_that_outlasts_a_click_and_can_be_cancelled(serve, dashboard, monkeypatch):
    released, fits, fit = threading.Event(), [], GateStore._fit

    def held(store, trace, settings, progress, *rest):
        fits.append(settings)
        while not released.wait(0.02):
            progress(0.3)
        return fit(store, trace, settings, progress, *rest)

    monkeypatch.setattr(GateStore, "_fit", held)
    case, pane = small_case(nx.path_graph(6), data_seed=7), dashboard.pane(0)
    dashboard.open(serve(case) + "?methods=graphmask", finished=False)
    expect(pane).to_contain_text("Fitting the gates, once for this model… 30%")
    dashboard.type("2")
    expect(dashboard.page.locator("#subject-title")).to_have_text("Node 2")
    pane.get_by_role("button", name="Cancel").click()
    expect(pane).to_contain_text("Cancelled")
    assert len(fits) == 1 and not case.has_gates

    released.set()
    pane.get_by_role("button", name="Run again").click()
    dashboard.settle()
    expected = case.explain(2, "graphmask")
    assert sorted(dashboard.cy(0, ARROWS)) == sorted(
        expected.edge_index.T[expected.edge_scores.bool()].tolist()
    )
