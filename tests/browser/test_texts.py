import json

import pytest
from dashboard import by_ends
from playwright.sync_api import expect
from test_graphs_conllu import PLAIN
from test_graphs_wikihop import written

import glassgraph as gg
from glassgraph.graphs.mentions import from_wikihop

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GLASSGRAPH_DATA", raising=False)
        patch.setenv("GLASSGRAPH_DOWNLOADS", str(tmp_path_factory.mktemp("nothing")))
        srl, qa = gg.load("srl"), gg.load("qa")
    return {"srl": srl, "qa": qa.with_data(qa.data[:10])}


@pytest.fixture(scope="module")
def url(serve, cases):
    return serve(*cases.values())


def assert_scores(page, selector, expected):
    """`expected` is by the nodes that an element stands for. The text is coloured just after the panes."""
    first, score = next(iter(expected.items()))
    page.wait_for_function(
        """([selector, nodes, score]) => [...document.querySelectorAll(selector)].some(one =>
            String(JSON.parse(one.dataset.walk).sort((a, b) => a - b)) === String(nodes)
            && one.dataset.score && Math.abs(one.dataset.score - score) <= 1e-6 + 1e-4 * Math.abs(score))""",
        arg=[selector, first, score],
    )
    rows = page.locator(selector).evaluate_all("all => all.map(one => [one.dataset.walk, one.dataset.score])")
    shown = {tuple(sorted(json.loads(walk))): float(score) for walk, score in rows if score}
    assert shown == pytest.approx(expected, rel=1e-4, abs=1e-6)


def by_node(explanation):
    pairs = zip(explanation.nodes.tolist(), explanation.node_scores.tolist(), strict=True)
    return {(node,): score for node, score in pairs}


def submit(page):
    page.locator("#text-submit").click()


def test_a_sentence_shows_the_explanation_of_the_chosen_predicate_and_argument(dashboard, url, cases):
    page, case = dashboard.page, cases["srl"]
    dashboard.open(f"{url}?case=srl&methods=lrp,sensitivity")
    expect(page.locator(".token")).to_have_text("The pilot wanted to repair the engine before dawn .".split())
    expect(page.locator(".role")).to_have_text(["ARG0", "ARG1", "ARGM-TMP"])
    lrp = case.explain((2, 1), "lrp")
    assert_scores(page, ".arc", by_ends(lrp, lrp.edge_scores))
    assert_scores(page, ".token", by_node(lrp))

    arc = page.locator(".arc").filter(has_text="xcomp")
    box, head, dependent = (one.bounding_box() for one in (arc, *page.locator(".token").all()[2:5:2]))
    assert head["x"] < box["x"] < head["x"] + head["width"]
    assert box["x"] + box["width"] == pytest.approx(dependent["x"] + dependent["width"] / 2, abs=4)
    expect(arc).to_have_css(
        "border-top-color", dashboard.cy(0, "cy.$id('2-4').style('line-color')").replace(",", ", ")
    )

    page.locator("#layer button").nth(2).click()
    second = lrp.layer_edge_scores[1]
    nsubj = page.locator(".arc").filter(has_text="nsubj")
    assert_scores(page, '.arc[data-walk="[2, 1]"]', {(1, 2): by_ends(lrp, second)[1, 2]})
    expect(nsubj).to_contain_class("lit")
    page.locator(".text-panes button").nth(1).click()
    assert_scores(page, ".token", by_node(case.explain((2, 1), "sensitivity")))

    page.get_by_label("Predicate: wanted").click()
    dashboard.settle("index=1,1")
    expect(page.get_by_label("Predicate: wanted")).to_have_attribute("aria-pressed", "true")
    page.locator(".token").get_by_text("repair").click()
    dashboard.settle("index=1,4")
    assert_scores(page, ".token", by_node(case.explain((1, 4), "sensitivity")))


def test_a_pasted_sentence(dashboard, url):
    page = dashboard.page
    dashboard.open(f"{url}?case=srl&methods=lrp")
    page.get_by_text("Your own…").click()
    page.get_by_label("Paste it here").fill(PLAIN.replace("PART", "TO"))
    submit(page)
    expect(page.locator("#text-reading")).to_contain_text("line 3: 'TO' in column 4")

    page.get_by_label("Paste it here").fill(PLAIN.replace("Cats", "<b>Cats</b>"))
    submit(page)
    dashboard.settle("srl-your-text")
    expect(page.locator(".token")).to_have_text(["<b>Cats</b>", "try", "to", "sleep"])
    expect(page.locator("#prediction .verdict")).to_have_text("ARG0")
    expect(page.get_by_label("Paste it here")).to_be_hidden()


def test_documents_stand_beside_the_graph_and_an_uploaded_record_is_explained(
    dashboard, url, cases, tmp_path
):
    page, case = dashboard.page, cases["qa"]
    dashboard.open(f"{url}?case=qa&index=7&methods=lrp")
    graph = case.graph(7)
    expect(page.locator(".documents li")).to_have_text(graph.documents)
    expect(page.locator(".mention")).to_have_text(graph.node_names)
    expect(page.locator(".mention.answer").first).to_have_text(graph.class_names[graph.y])
    assert_scores(page, ".mention", by_node(case.explain(7, "lrp")))

    page.get_by_text("Your own…").click()
    record = written(query="birthplace_province ada quill")
    for encoding in ("utf-16", "utf-8-sig"):
        (tmp_path / f"{encoding}.json").write_text(record, encoding)
        with page.expect_file_chooser() as chooser:
            page.get_by_text("Choose a file…").click()
        chooser.value.set_files(tmp_path / f"{encoding}.json")
        expect(page.locator("#text-refused")).to_have_text(
            "utf-16.json is not UTF-8 text. Save it as UTF-8." if encoding == "utf-16" else ""
        )
    expect(page.get_by_label("Paste it here")).to_have_value(record)
    submit(page)
    dashboard.settle("qa-your-text")
    expect(page.locator(".mention.asked")).to_have_text(["Ada Quill", "She"])
    assert_scores(page, ".mention", by_node(case.with_data(from_wikihop(record)).explain(0, "lrp")))
