"""Several labels or regression outputs: the prediction, Find, trials, comparison, the API and the report."""

from itertools import combinations

import numpy as np
import page_cases
import pytest
import torch
from torch_geometric.data import Batch

import glassgraph as gg
from glassgraph.app import create_app
from glassgraph.commands.check import check
from glassgraph.service.keeping import finished_scene, keep
from glassgraph.service.predictions import predict
from glassgraph.service.selection import Filters, confusion, select
from glassgraph.service.service import Service
from glassgraph.service.studies import target_behind
from glassgraph.service.trials import remove_top, smallest_flip


def quiet(_):
    pass


def run(case, graphs=None):
    batch = Batch.from_data_list(graphs or case.data)
    return case.model(batch.x, batch.edge_index, batch.batch).detach()


def truths(case):
    return torch.cat([graph.y for graph in case.data])


def without(graph, pairs):
    edited = graph.clone()
    kept = [tuple(sorted(ends)) not in pairs for ends in graph.edge_index.T.tolist()]
    edited.edge_index = graph.edge_index[:, kept]
    return edited


@pytest.fixture(scope="module")
def assays():
    return page_cases.assays()


def test_each_label_has_its_own_probability_and_truth(assays):
    chances, truth = run(assays)[4].sigmoid(), truths(assays)[4]
    assert truth.isnan().any()
    for label, name in enumerate(page_cases.ASSAYS):
        made, present = predict(assays, 4, label), bool(chances[label] > 0.5)
        assert made.value == pytest.approx(chances[label].item(), abs=1e-6)
        assert made.answer == (name if present else f"not {name}")
        assert made.correct == (None if truth[label].isnan() else present == bool(truth[label]))
    assert predict(assays, 4).target == chances.argmax()


@pytest.mark.parametrize("label", [0, 7])
def test_find_is_about_the_chosen_label(assays, label):
    chances, truth = run(assays)[:, label].sigmoid(), truths(assays)[:, label]
    wrong = [row for row in range(30) if truth[row] == (chances[row] < 0.5)]
    found = select(assays, Filters(outcome="wrong", sort="error"), quiet, label)
    assert found.rows.tolist() == sorted(wrong, key=lambda row: -abs(chances[row] - truth[row]))
    gaps = select(assays, Filters(outcome="unlabelled"), quiet, label)
    assert gaps.rows.tolist() == truth.isnan().nonzero()[:, 0].tolist()
    counts = [[int(((truth == a) & ((chances > 0.5) == b)).sum()) for b in (0, 1)] for a in (0, 1)]
    assert confusion(select(assays, Filters(), quiet, label), [0, 1]) == counts


def test_the_chosen_output_drives_find_and_the_words():
    case = page_cases.properties()
    values, truth = run(case), truths(case)
    rows = select(case, Filters(), quiet, 2).catalogue
    np.testing.assert_allclose(rows.error, (values - truth)[:, 2].abs(), atol=1e-5)
    service = Service([case])
    subject = service.subject("?index=1&target=heat&methods=lrp&edit=remove:0")
    scene = finished_scene(service, subject)
    assert scene.panes[0].caption.startswith(f"heat {values[1, 2]:.2f}".replace("-", "−"))
    assert scene.panes[1].caption.startswith("heat ")
    assert "Predicted: heat " in keep(service, subject, "html", quiet)


def test_the_smallest_change_flips_the_chosen_label(assays):
    graph, before = assays.data[2], run(assays)[2] > 0
    edges = sorted({tuple(sorted(ends)) for ends in graph.edge_index.T.tolist()})
    sets = [pairs for size in range(1, len(edges) + 1) for pairs in combinations(edges, size)]
    flips = (run(assays, [without(graph, pairs) for pairs in sets]) > 0) != before
    assert flips.any()
    for label in range(12):
        flip = smallest_flip(2, assays, quiet, target=label)
        flipping = [pairs for pairs, flipped in zip(sets, flips[:, label], strict=True) if flipped]
        assert flip.becomes == (int(not before[label]) if flipping else None)
        assert (
            tuple(flip.pairs) in [pairs for pairs in flipping if len(pairs) == len(flipping[0])]
            or not flipping
        )


def test_testing_an_absent_label_removes_what_speaks_against_it(assays):
    explanation = assays.explain(0, "lrp", target=int(run(assays)[0].argmin()))
    assert explanation.output < 0
    assert remove_top(assays, 0, explanation, 1, quiet).nodes == [explanation.node_scores.argmin()]


def test_two_models_are_compared_on_the_label_of_one_name(assays):
    service = Service([assays, page_cases.assays(page_cases.ASSAYS[::-1], "reversed")])
    for query, label in (("", int(run(assays)[0].argmax())), ("&target=3", 3)):
        scene = finished_scene(service, service.subject(f"?methods=lrp,lrp&2.case=reversed{query}"))
        assert [pane.explanation.target for pane in scene.panes] == [label, 11 - label]


def test_the_api_gives_every_label(assays):
    client = create_app([assays]).server.test_client()
    answer, chances = client.post("/api/predict", json={"index": 4}).json, run(assays)[4].sigmoid()
    assert answer["probabilities"] == pytest.approx(chances.tolist(), abs=1e-6)
    assert answer["predicted"] == (chances > 0.5).int().tolist()
    assert answer["truth"] == [None if value.isnan() else value.item() for value in truths(assays)[4]]
    assert client.get("/api/cases/assays").json["understood"] == assays.understood


def test_a_mark_of_a_study_opens_its_own_label(assays):
    report = gg.studies.run(assays, "predictions", split="all")
    assert target_behind(assays, report, report["labels"].iloc[5].to_dict()) == "5"
    report = gg.studies.run(assays, "predictions", split="all", output="assay D")
    assert target_behind(assays, report, report["predictions"].iloc[0].to_dict()) == "3"


def test_check_says_what_was_understood_and_how_to_correct_it(capsys):
    check("karate")
    printed = capsys.readouterr().out
    assert all(words in printed for words in [*gg.load("karate").understood, "return_type=", "roles="])
