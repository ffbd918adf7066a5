"""Edge tasks, listed and repeated links, matrices, built edges and graph features, as the page gets them."""

from dataclasses import replace

import page_cases
import pytest
import torch

from glassgraph.app import create_app
from glassgraph.service.catalogue import catalogue_of
from glassgraph.service.directory import Directory
from glassgraph.service.evidence import Evidence
from glassgraph.service.figure import to_svg
from glassgraph.service.indices import format_index, name_of, parse_index, title_of
from glassgraph.service.keeping import MEDIA_TYPES, finished_scene, keep
from glassgraph.service.maps import lay_out
from glassgraph.service.service import Service
from glassgraph.service.trials import possible_deletions, remove_top

RATES = ("user", "rates", "film")


def quiet(_):
    pass


def shown(case, query):
    service = Service([case])
    return finished_scene(service, service.subject(query))


@pytest.mark.parametrize(
    ("make", "index", "text", "title"),
    [
        (page_cases.payments, 1, "1", "Edge 1"),
        (lambda: page_cases.payments(listed=True), (1, 4), "1,4", "Edge 4 of graph 1"),
        (page_cases.ratings, (RATES, 2), "user__rates__film,2", "Edge user rates film 2"),
        (page_cases.relations, (0, 5, 1), "0,5,1", "Link 0 – 5, occurrence 1"),
        (lambda: page_cases.relations(listed=True), (1, 2, 7), "1,2,7", "Link 2 – 7 of graph 1"),
    ],
)
def test_an_index_has_an_address_a_title_a_row_and_exports(make, index, text, title):
    case = make()
    assert (format_index(index), parse_index(case, text), title_of(case, index)) == (text, index, title)
    service = Service([case])
    subject = service.subject({"index": text, "methods": ["lrp"]})
    drawn = finished_scene(service, subject).drawings[0]["nodes"]
    assert {node["id"] for node in drawn if node["focus"]} == set(case.explain(index).focus)
    assert index in catalogue_of(case).positions
    assert {len(found.places) for found in lay_out(case, quiet).values()} == {len(case.indices())}
    assert title in keep(service, subject, "html", quiet)
    assert all(keep(service, subject, form, quiet) for form in MEDIA_TYPES)
    answer = create_app(service).server.test_client().post("/api/predict", json={"index": index}).json
    assert (answer["index"], answer["outputs"]) == (text, case.predict(index).tolist())


def test_parallel_edges_are_drawn_and_scored_apart():
    case = page_cases.payments()
    scene, explanation = shown(case, "?index=1&methods=lrp"), case.explain(1, "lrp")
    edges, scores = scene.drawings[0]["edges"], scene.panes[0].heat["edges"]["values"]
    assert [edge["column"] for edge in edges] == explanation.edges.tolist()
    assert scores == pytest.approx(explanation.edge_scores.tolist())
    parallel = [
        (edge["focus"], edge["opens"]) for edge in edges if (edge["source"], edge["target"]) == (0, 1)
    ]
    assert parallel == [(False, "0"), (True, None)]
    assert (name_of(case, 1), name_of(case, 2)) == ("Ann → Bo", "Bo → Ann")


def test_a_trial_keeps_the_explained_edge():
    case = page_cases.payments()
    ranked = replace(case.explain(1, "lrp"), node_scores=None)
    trial = remove_top(case, 1, replace(ranked, edge_scores=torch.ones(len(ranked.edges))), 20, quiet)
    data = case.data
    kept = [tuple(ends) not in trial.pairs for ends in data.edge_index.T.tolist()]
    assert kept[:3] == [True, True, False]
    expected = case.model(data.x, data.edge_index[:, kept], data.edge_attr[kept])[1, ranked.target]
    assert trial.after == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_matrix_is_drawn_as_edges(sparse):
    case = page_cases.matrix(sparse)
    scene, adj = shown(case, "?index=3&methods=lrp"), case.data.adj.to_dense()
    drawing = scene.drawings[0]
    near = adj[3].nonzero()[:, 0].tolist()
    expected = {tuple(sorted((node, other))) for node in near for other in adj[node].nonzero()[:, 0].tolist()}
    assert {(edge["source"], edge["target"]) for edge in drawing["edges"]} == expected
    assert not drawing["directed"]
    assert any(scene.panes[0].heat["edges"]["values"])


def test_edges_that_the_model_builds_are_drawn():
    case = page_cases.clouds()
    scene, pos = shown(case, "?index=2&methods=lrp"), case.data[2].pos
    near = (torch.cdist(pos, pos) < 1.8).triu(1).nonzero().tolist()
    assert [[edge["source"], edge["target"]] for edge in scene.drawings[0]["edges"]] == near
    assert any(scene.panes[0].heat["edges"]["values"])
    assert possible_deletions(Directory(case, 2)) == ["nodes"]


def test_edges_that_the_model_builds_anew_after_an_edit_are_drawn():
    case = page_cases.clouds(page_cases.Nearest)
    distances = torch.cdist(case.data[0].pos, case.data[0].pos).fill_diagonal_(torch.inf)
    gone = int(distances[0].argmin())
    distances[:, gone] = torch.inf
    scene = shown(case, f"?methods=lrp&edit=remove:{gone}")
    edges = zip(scene.drawings[0]["edges"], scene.panes[1].heat["edges"]["values"], strict=True)
    scored = {(edge["source"], edge["target"]) for edge, score in edges if score is not None}
    assert scored == {(int(distances[node].argmin()), node) for node in range(8) if node != gone}
    assert to_svg(scene).count("<line") == 8 + len(scene.drawings[0]["edges"])


def test_graph_features_and_flat_inputs_have_names_values_and_scores():
    case = page_cases.described()
    service, graph = Service([case]), case.data[1]
    subject = service.subject("?index=1&methods=gradient_x_input")
    evidence = Evidence(service.results, subject, ["gradient_x_input"])
    weight, area = (case.model.extra.weight * graph.totals)[0].tolist()
    expected = {"weight = 181": weight, "area = 63": area}
    assert dict(evidence.graph_features()["gradient_x_input"]) == pytest.approx(expected)
    names = dict(evidence.top_features(2)["gradient_x_input"])
    assert f"charge = {graph.charge[2]:.3g}".replace("-", "−") in names
    report = keep(service, subject, "html", quiet)
    assert "weight = 181" in report
    inputs = [graph.x.clone().requires_grad_(), graph.charge.clone().requires_grad_()]
    case.model(*inputs, graph.edge_index, None, graph.totals).backward()
    own, others = abs(weight) + abs(area), sum((one * one.grad).abs().sum().item() for one in inputs)
    assert f"Graph features, which are not drawn, hold {own / (own + others):.0%}" in report
    client = create_app(service).server.test_client()
    assert client.post("/api/predict", json={"index": 1}).json["graph_features"] == {
        "weight": 181,
        "area": 63,
    }
    rows = client.post("/api/explain", json={"index": 1, "method": "gradient_x_input"}).json["graph_features"]
    assert {row["name"]: row["score"] for row in rows} == pytest.approx({"weight": weight, "area": area})
