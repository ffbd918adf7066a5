"""The main job, on the wheel as a user installs it: what is painted equals what the API returns."""

import os
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest
import wheels
from playwright.sync_api import expect

import glassgraph as gg
from glassgraph.gallery import RECIPES

pytestmark = pytest.mark.browser

ASPIRIN_SALT = "CC(=O)Oc1ccccc1C(=O)[O-].[Na+]"
MARK = "/* the installed copy */"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The address of `glassgraph serve`, run from the wheel's own script."""
    site, elsewhere = wheels.installed(), tmp_path_factory.mktemp("elsewhere")
    with (site / "glassgraph" / "assets" / "style.css").open("a") as style:
        style.write(MARK)
    command = [sys.executable, site / "bin" / "glassgraph", "serve", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    with subprocess.Popen(
        command, cwd=elsewhere, env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with urlopen(url + "assets/style.css") as response:
                assert response.read().decode().endswith(MARK), "the checkout is being served"
            yield url
        finally:
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0


@pytest.mark.real_data
def test_clicking_a_cora_node_paints_its_explanation(installed, dashboard):
    if not RECIPES["cora"].available():
        pytest.skip("Cora is not in GLASSGRAPH_DATA")
    case = gg.load("cora")
    dashboard.open(installed + "?case=cora&index=10&methods=lrp,grad_cam")
    dashboard.assert_painted(0, case.explain(10, "lrp"))

    neighbour = min(
        node for node in dashboard.node_scores(1) if len(case.explain(node, "lrp").nodes) <= 60 and node != 10
    )
    dashboard.click_node(neighbour, pane=1)
    dashboard.settle(f"index={neighbour}&")
    for pane, method in enumerate(["lrp", "grad_cam"]):
        dashboard.assert_painted(pane, case.explain(neighbour, method))
        assert dashboard.cy(pane, "cy.$('.focus').map(node => node.id())") == [str(neighbour)]
    prediction = dashboard.page.locator("#prediction")
    expect(prediction.locator(".verdict")).to_have_text(
        case.class_names[int(case.predict(neighbour).argmax())]
    )
    expect(prediction).to_contain_text(f"True label: {case.class_names[case.label(neighbour)]}")


def test_typing_a_molecule_paints_its_explanation(installed, dashboard):
    case = gg.load("esol")
    dashboard.open(installed + "?case=esol&methods=lrp,sensitivity")
    expect(dashboard.page.locator("#subject-title")).to_have_text("sucrose", ignore_case=True)

    dashboard.type(ASPIRIN_SALT)
    expect(dashboard.page.locator("#subject-detail")).to_contain_text(ASPIRIN_SALT)
    dashboard.settle()
    for pane, method in enumerate(["lrp", "sensitivity"]):
        dashboard.assert_painted(pane, case.explain(ASPIRIN_SALT, method))
    labels = dashboard.cy(0, "cy.nodes().map(atom => atom.style('label')).filter(Boolean)")
    assert labels == ["O", "O", "O", "O⁻", "Na⁺"]
    assert dashboard.cy(0, "cy.$('.stroke').length") == 13 + 5
    dashboard.click_node(13)
    expect(dashboard.page.locator("#feature-node")).to_have_value("Na13")
    expect(dashboard.page.locator("#features")).to_contain_text("is Na")
    value = f"{case.predict(ASPIRIN_SALT).item():.2f}".replace("-", "−")
    expect(dashboard.page.locator("#prediction .verdict")).to_have_text(f"{value} log mol/L")
