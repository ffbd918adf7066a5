"""Panes that differ, and the files that a view is kept as."""

import csv
import io
import json
from xml.etree import ElementTree

import networkx as nx
import pytest
import torch
from test_service import TAB, small_case
from torch_geometric.nn import GAT

import glassgraph as gg
from glassgraph.cli import main
from glassgraph.service.evidence import Evidence
from glassgraph.service.keeping import keep
from glassgraph.service.molecules import depict
from glassgraph.service.service import Service

NAMES = ["Zoë <b>", "=1+1", "</text><script>", "a\x00b", "e", "f", "g"]


def values(scene, pane):
    return scene.panes[pane].heat["nodes"]["values"]


def test_each_pane_asks_its_own_question_and_the_address_holds_them_all():
    case, other = small_case(), small_case(architecture=GAT, name="other")
    service = Service([case, other])
    scene = service.scene(
        "?index=3&methods=lrp,lrp,lrp,lrp,lrp&2.rule=gamma&3.target=2&4.case=other&5.index=6", TAB
    )
    expected = [
        case.explain(3, "lrp"),
        case.explain(3, "lrp", rule="gamma"),
        case.explain(3, "lrp", target=2),
        other.explain(3, "lrp"),
        case.explain(6, "lrp"),
    ]
    for pane, explanation in enumerate(expected):
        assert values(scene, pane) == pytest.approx(explanation.node_scores.tolist())
    assert [pane.drawing for pane in scene.panes] == [0, 0, 0, 0, 1]
    assert service.subject(scene.subject.view.address()).view == scene.subject.view


def test_a_model_of_another_graph_is_refused():
    service = Service([small_case(), small_case(nx.cycle_graph(7), name="ring")])
    with pytest.raises(gg.GlassgraphError, match="no model of the same graph"):
        service.scene("?methods=lrp,lrp&2.case=ring", TAB)


def test_scales_and_differences():
    case = small_case()
    service, address = Service([case]), "?index=3&methods=lrp,integrated_gradients,sensitivity&2.target=1"
    scores = [
        case.explain(3, "lrp"),
        case.explain(3, "integrated_gradients", target=1),
        case.explain(3, "sensitivity"),
    ]
    a, b, c = (explanation.node_scores for explanation in scores)
    limits = [part.abs().max().item() for part in (a, b, c)]
    for scale, expected in [("pane", limits), ("shared", [max(limits[:2]), max(limits[:2]), limits[2]])]:
        panes = service.scene(f"{address}&scale={scale}", TAB).panes
        assert [pane.heat["nodes"]["limit"] for pane in panes] == pytest.approx(expected)
    scene = service.scene(f"{address}&difference=true", TAB)
    assert values(scene, 0) == pytest.approx(a.tolist())
    assert values(scene, 1) == pytest.approx((b - a).tolist(), abs=1e-6)
    assert values(scene, 2) == pytest.approx((c / limits[2] - a / limits[0]).tolist(), abs=1e-6)


def test_an_edges_two_directions_are_told_apart():
    case = small_case(nx.path_graph(2))
    edges, explanation = (
        Service([case]).scene("?methods=lrp", TAB).panes[0].heat["edges"],
        case.explain(0, "lrp"),
    )
    by_ends = dict(
        zip(map(tuple, explanation.edge_index.T.tolist()), explanation.edge_scores.tolist(), strict=True)
    )
    assert edges["parts"] == {"forward": [by_ends[0, 1]], "backward": [by_ends[1, 0]]}


def test_a_groups_joint_relevance_is_what_the_model_loses_without_it():
    case = small_case()
    service = Service([case])
    joint = dict(
        Evidence(service.results, service.subject("?index=3&target=1&group=1,4"), []).joint_relevance()
    )
    x = case.data.x.index_fill(0, torch.tensor([1, 4]), 0)
    lost = case.predict(3)[1] - case.model.eval()(x, case.data.edge_index)[3, 1]
    assert joint["Lost when all are masked"] == pytest.approx(lost.item(), abs=1e-5)
    walks = case.explain(3, "walks", target=1, top=1000).details["walks"]
    assert joint["Walks that stay inside"] == pytest.approx(
        sum(r for w, r in walks if set(w) <= {1, 4}), abs=1e-6
    )


def test_related_molecules_are_aligned_on_their_core_however_they_are_spelled():
    phenol, cresol = depict("Oc1ccccc1"), depict("Cc1ccc(O)cc1", like="Oc1ccccc1")
    assert len(cresol.core) == 7
    for own, theirs in cresol.core.items():
        assert cresol.symbols[own] == phenol.symbols[theirs]
        assert abs(cresol.positions[own] - phenol.positions[theirs]) < 0.5
    assert depict("CCCCCC", like="Oc1ccccc1").core == {}


@pytest.fixture(scope="module")
def kept():
    case = small_case(node_names=NAMES, class_names=NAMES[:3])
    service = Service([case])
    subject = service.subject("?index=2&methods=lrp&lrp.rule=gamma&target=1&edit=cut:0,2&edit=join:2,6")
    return case, lambda form: keep(service, subject, form, lambda _: None)


def test_the_python_reproduces_the_table_and_the_json(kept):
    case, export = kept
    found = {"given": case}
    exec(export("py").replace("= ...", "= given"), found)
    rows = list(csv.DictReader(io.StringIO(export("csv"))))
    for number, record in enumerate(json.loads(export("json"))["panes"], 1):
        expected = found[f"pane_{number}"].node_scores.tolist()
        nodes = [row for row in rows if row["pane"] == str(number) and row["kind"] == "node"]
        assert (
            [float(row["score"]) for row in nodes] == [node["score"] for node in record["nodes"]] == expected
        )
    assert found["pane_1"].output != found["pane_2"].output
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_names_stay_text_in_the_figure_and_the_report(kept):
    figure, report = ElementTree.fromstring(kept[1]("svg")), kept[1]("html")
    texts = [element.text for element in figure.iter("{http://www.w3.org/2000/svg}text")]
    assert {NAMES[2], NAMES[1], "nodes", "edges"} <= set(texts)
    assert "Zoë &lt;b&gt;" in report
    assert not any(mark in report for mark in ("<b>", "<script", "src=", "href=", "\x00"))


def test_the_command_writes_the_view_of_an_address_and_overwrites_nothing(tmp_path, capsys):
    out, address = (
        tmp_path / "view.json",
        "http://localhost:8050/?case=karate&index=4&methods=lrp,grad_cam&page=find",
    )
    for code in (0, 2):
        with pytest.raises(SystemExit) as stop:
            main(["export", "karate", "--view", address, "--out", str(out)])
        assert stop.value.code == code
    assert "--overwrite" in capsys.readouterr().err
    expected = gg.load("karate").explain(4, "grad_cam").node_scores.tolist()
    assert [node["score"] for node in json.loads(out.read_text())["panes"][1]["nodes"]] == pytest.approx(
        expected
    )
