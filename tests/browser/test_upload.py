"""From an upload to the first explanation."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import glassgraph as gg

pytestmark = pytest.mark.browser

DATA = Path(__file__).parents[2] / "examples/data"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def address(serve, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLASSGRAPH_HOME", str(home))
        patch.setenv("GLASSGRAPH_UPLOAD_MB", "1")
        return serve("karate", "esol") + "?page=open"


def choose_files(page, files):
    page.locator("#upload-files input[type=file]").set_input_files(files)


def in_memory(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def test_two_tables_become_a_trained_case_that_is_explained(dashboard, address, home):
    page = dashboard.page
    page.goto(address)
    choose_files(page, [DATA / "people.csv", DATA / "friendships.csv"])
    expect(page.locator("#upload-reading")).to_contain_text("150 nodes and 292 edges")
    page.locator("#upload-train").click()
    expect(page.locator("#upload-working")).to_contain_text("Choose what to predict")
    dashboard.choose("#upload-target", "sport (3 classes)")
    page.locator("#upload-train").click()
    expect(page.locator("#upload-working")).to_contain_text("On 21 held-out examples")
    expect(page.locator("#upload-working")).to_contain_text("Always the commonest class")
    page.get_by_role("button", name="Explain this model").click()

    (folder,) = (home / "bundles").iterdir()
    dashboard.settle(f"case={folder.name}")
    case = gg.load(folder)
    expected = case.explain(case.default_index, "lrp")
    scores = dict(zip(expected.nodes.tolist(), expected.node_scores.tolist(), strict=True))
    painted = {node: score for node, score in dashboard.node_scores(0).items() if score is not None}
    assert painted == pytest.approx(scores, abs=1e-4)


def test_bad_files_are_named_and_unlabelled_molecules_open_with_a_model(dashboard, address):
    page = dashboard.page
    page.goto(address)
    choose_files(page, in_memory("large.csv", "0" * (2**20 + 1)))
    expect(page.locator("#upload-refused")).to_contain_text("at most 1 MB")
    choose_files(page, in_memory("graph.pt", "anything"))
    expect(page.locator("#upload-reading")).to_contain_text("never unpickled")
    expect(page.locator("#upload-refused")).to_be_empty()

    choose_files(page, in_memory("mine.smi", "CCO <b>ethanol</b>\nC1CC broken\nCCN ethylamine\n"))
    expect(page.locator("#upload-reading td").nth(1)).to_have_text("<b>ethanol</b>")
    page.get_by_text("1 row was left out").click()
    expect(page.get_by_text("line 2: 'C1CC' is not a valid SMILES")).to_be_visible()
    expect(page.locator("#upload-train")).to_be_hidden()
    page.locator("#upload-apply").click()
    dashboard.settle("case=mine-esol-")
    expect(page.locator("#description")).to_have_text(re.compile("2 molecules from mine.smi"))
    assert len(dashboard.node_scores(0)) == 3


def test_several_columns_become_one_case_with_figures_for_each(dashboard, address):
    page = dashboard.page
    page.goto(address)
    choose_files(page, [DATA / "people.csv", DATA / "friendships.csv"])
    page.locator("#upload-target").click()
    for column in ("hours indoors", "sport", "hours on water"):
        page.get_by_role("option").filter(has_text=f"{column} (").click()
    page.locator("#upload-train").click()
    expect(page.locator("#upload-working")).to_contain_text("and classes in 'sport'")
    page.locator("#upload-target").click()
    page.get_by_role("option").filter(has_text="sport (").click()
    page.locator("#upload-train").click()
    rows = page.locator("#upload-working table").nth(1).locator("tbody td:first-child")
    expect(rows).to_have_text(["hours indoors", "hours on water"])
