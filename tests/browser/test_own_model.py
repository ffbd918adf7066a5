"""A user's own model, names and method on the page."""

import threading

import pytest
import torch
from dashboard import by_ends
from playwright.sync_api import expect
from torch_geometric.data import Data
from torch_geometric.nn import GAT

import glassgraph as gg
from glassgraph.explainers import METHODS, MethodSettings

pytestmark = pytest.mark.browser

NAMES = ["Zoë <b>", "<i>x</i>", "=1+1", "%{x} &amp;"]


@pytest.fixture(scope="module")
def case():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        data = Data(x=torch.randn(4, 2), edge_index=torch.tensor([[1, 2, 3, 0, 2], [0, 0, 1, 1, 1]]))
        model = GAT(2, 4, 2, out_channels=2, heads=2)
    names = {"node_names": NAMES, "class_names": NAMES[:2], "feature_names": NAMES[:2]}
    return gg.Case(model, data, task="node_classification", name="<u>mine</u>", **names)


@pytest.fixture(scope="module")
def url(serve, case):
    return serve(case)


@pytest.fixture
def held_method():
    """A user's method that stays at 30% until it is released."""
    released, left = threading.Event(), threading.Semaphore(0)

    class Settings(MethodSettings):
        height: float = 1.0

    @gg.register("mine", title="<b>Mine</b>", settings=Settings, cost="optimised")
    def mine(field, settings):
        """Every node scores the same."""
        try:
            while not released.wait(0.02):
                field.progress(0.3)
        finally:
            left.release()
        return gg.Scores(node_scores=torch.full((len(field.nodes),), settings.height))

    yield released, left
    released.set()
    del METHODS["mine"]


def test_names_stay_text(url, dashboard):
    page = dashboard.page
    dashboard.open(url + "?methods=lrp")
    expect(page.locator("#subject-title")).to_have_text(NAMES[0])
    expect(page.locator("#contributions .ytick")).to_have_count(4)
    assert set(page.locator("#contributions .ytick").all_text_contents()) == {"itself", *NAMES[1:]}
    page.locator("#search").fill("x")
    for place in ("#listing", "#prediction", "#features"):
        expect(page.locator(place)).to_contain_text(NAMES[1])
    page.mouse.move(*dashboard.spot(1))
    expect(dashboard.pane(0).locator(".readout-title")).to_contain_text(NAMES[1])
    expect(page.locator("b, i, u")).to_have_count(0)


def test_attention_by_layer_and_head(url, dashboard, case):
    dashboard.open(url + "?methods=attention&layer=1")
    dashboard.choose("#head", "Head 2")
    dashboard.settle("head=2")
    expected = case.explain(0, "attention")
    second_head = by_ends(expected, expected.details["head_scores"][0][1], directed=True)
    assert dashboard.edge_scores(0) == pytest.approx(second_head, abs=1e-6)
    expect(dashboard.pane(0)).to_contain_text("layer 1, head 2")


def test_a_users_slow_method_has_progress_cancel_and_a_form(url, dashboard, case, held_method):
    (released, left), page, slow = held_method, dashboard.page, dashboard.pane(1)
    dashboard.open(url + "?methods=lrp")
    dashboard.choose("#methods", "<b>Mine</b>")
    page.keyboard.press("Escape")
    expect(slow).to_contain_text("30%")
    dashboard.assert_painted(0, case.explain(0, "lrp"), directed=True)

    dashboard.click_node(1)
    assert left.acquire(timeout=30), "moving on did not stop the job"
    expect(page.locator("#subject-title")).to_have_text(NAMES[1])
    expect(slow).to_contain_text("30%")
    slow.get_by_role("button", name="Cancel").click()
    assert left.acquire(timeout=30), "Cancel did not stop the job"

    released.set()
    slow.get_by_role("button", name="Run again").click()
    dashboard.settle()
    slow.get_by_role("button", name="Settings").click()
    expect(page.get_by_role("dialog")).to_contain_text("Every node scores the same.")
    page.get_by_label("height").fill("2.5")
    page.get_by_role("button", name="Apply", exact=True).click()
    dashboard.settle("mine.height=2.5")
    assert set(dashboard.node_scores(1).values()) == {2.5}
