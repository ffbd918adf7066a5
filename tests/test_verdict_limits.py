"""What a verdict says of the two removals, of inputs that it does not rank, and of NaN."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import close
from study_models import Weighed, outputs_without, path_graph, trained_case
from torch import nn
from torch_geometric.nn import GraphConv, global_add_pool

import glassgraph as gg
from glassgraph.evaluation import checks, verdicts
from glassgraph.service import export
from glassgraph.service.subject import Subject
from glassgraph.service.view import View

SHARES = [1.0, 9, 2, 4, 0.5, 3, 1.5, 6]
TOTAL = sum(SHARES)


@pytest.fixture(scope="module")
def case():
    return trained_case()


def test_a_pane_that_deletes_is_judged_by_deleting(case):
    explanation = case.explain(4, "occlusion", removal="delete")
    verdict, curve = case.verdict(explanation), case.deletion_curve(explanation)
    top = explanation.nodes[explanation.node_scores.argsort(descending=True)[:2]].tolist()
    expected = float(outputs_without(case, 4, top, "delete")[explanation.target])
    assert (verdict.deletion["method"][2], curve.outputs[2]) == pytest.approx((expected, expected), abs=1e-4)
    assert (verdict.removal, curve.removal, verdict.other.removal) == ("delete", "delete", "mask")
    assert case.verdict(explanation, removal="mask").removal == "mask"
    assert case.verdict(case.explain(4, "lrp")).removal == "mask"


def test_it_is_said_exactly_when_the_two_removals_disagree(case):
    said = set()
    for node in range(4, 8):
        explanation = case.explain(node, "occlusion", removal="delete")
        verdict, masked = case.verdict(explanation), case.verdict(explanation, removal="mask")
        beaten = [{name for name, how in v.outcomes.items() if how == "beats"} for v in (verdict, masked)]
        assert ("two removals disagree: with nodes masked" in str(verdict)) == (beaten[0] != beaten[1])
        assert ("with nodes deleted" in str(masked)) == (beaten[0] != beaten[1])
        said.add(beaten[0] != beaten[1])
    assert said == {True, False}
    [lrp] = verdicts(case, [case.explain(4, "lrp")], both_removals=True)
    assert lrp.other.headline == case.verdict(case.explain(4, "lrp"), removal="delete").headline


class Mixed(Weighed):
    """The nodes' shares, plus those of the graph's three features and of its edges' one."""

    def forward(self, x, edge_index, edge_attr, u, batch):
        of_edges = global_add_pool(edge_attr, batch[edge_index[0]], len(u))
        return super().forward(x, batch) + (u * u.new_tensor([1.0, -2, 1])).sum(1, keepdim=True) + of_edges


def mixed_case(of_graph=0.0, of_edges=0.0):
    u, edge_attr = torch.tensor([[3.0, 1, 0]]) * of_graph, torch.full((14, 1), of_edges / 14)
    graphs = [path_graph(SHARES, u=u, edge_attr=edge_attr)]
    return gg.Case(Mixed(), graphs, "graph_regression", graph_feature_names=["mass", "charge", "rings"])


@pytest.mark.parametrize("outside", [5.0, -60.0])
@pytest.mark.parametrize("kind", ["graph", "edge"])
def test_it_is_not_faithful_when_most_of_the_change_lies_elsewhere(kind, outside):
    case = mixed_case(of_graph=outside) if kind == "graph" else mixed_case(of_edges=outside)
    verdict = case.verdict(case.explain(0, "lrp"))
    [check] = verdict.checks
    # The graph's features add 3 and −2 times `outside`, and what pulls one way counts in full.
    pull = abs(outside) * (3 if kind == "graph" else 1)
    assert check.value == pytest.approx(TOTAL / (TOTAL + pull), abs=1e-5)
    assert verdict.grade == ("faithful" if abs(outside) < TOTAL else "doubtful")
    assert (f"more lies in the {kind} features" in str(verdict)) == (abs(outside) > TOTAL)


def test_deleted_nodes_take_their_edges_features_with_them():
    case = mixed_case(of_edges=60.0)
    assert case.verdict(case.explain(0, "occlusion", removal="delete")).checks[0].value == 1


@pytest.mark.parametrize(("own", "passed"), [(0.1, True), (10.0, False)])
def test_edges_do_not_cover_a_nodes_own_features(own, passed):
    layer = GraphConv(2, 1)
    layer.lin_rel.weight.data, layer.lin_root.weight.data = torch.eye(1, 2), own * torch.eye(1, 2)
    case = gg.Case(layer, path_graph(SHARES), "node_regression")
    [check] = case.verdict(case.explain(1, "occlusion", over="edges")).checks
    assert (check.value, check.passed) == (pytest.approx(3 / (3 + 9 * own), abs=1e-5), passed)


@pytest.mark.parametrize(
    ("method", "settings"), [("occlusion", {}), ("shapley", {}), ("lime", {"penalty": 0, "samples": 100})]
)
def test_removing_features_scores_those_of_the_whole_graph(method, settings):
    case = mixed_case(of_graph=20.0)
    explanation = case.explain(0, method, over="features", **settings)
    close(explanation.graph_feature_scores, [60, -40, 0])
    close(explanation.feature_scores.sum(0), [TOTAL, 0])
    close(case.deletion_curve(explanation, "features").outputs, np.array([47, -13, -40, -40, 0]))


def test_features_of_the_graph_that_were_not_scored_are_not_covered():
    case = mixed_case(of_graph=90.0)
    explanation = replace(case.explain(0, "occlusion", over="features"), graph_feature_scores=None)
    [check] = case.verdict(explanation).checks
    assert (check.value, check.passed) == (pytest.approx(TOTAL / (TOTAL + 3 * 90), abs=1e-5), False)


def test_exports_name_the_features_of_the_graph():
    case = mixed_case(of_graph=2.0)
    text = export.to_csv(Subject.of(case, View.read({"index": "0"})), case.explain(0, "gradient_x_input"))
    rows = [line.split(",")[-2:] for line in text.splitlines() if line.startswith("graph_feature")]
    assert [(name, float(score)) for name, score in rows] == [("mass", 6), ("charge", -4), ("rings", 0)]


def test_nan_is_never_faithful():
    case = gg.Case(Weighed(), [path_graph(SHARES)], "graph_regression")
    good = case.explain(0, "lrp")
    assert case.verdict(good).grade == "faithful"
    for details in ({"r2": math.nan}, {"completeness_error": 0.0, "baseline_output": math.nan}):
        verdict = case.verdict(replace(good, details=details))
        assert (verdict.grade, "nan" in str(verdict)) == ("doubtful", False)
    broken = replace(good, node_scores=good.node_scores.index_fill(0, torch.tensor(4), math.nan))
    assert case.verdict(broken).grade == "undecided"
    assert not checks.seeds([np.arange(5.0), np.arange(5.0), np.zeros(5)])[0].passed


def test_an_input_that_cannot_be_zeroed_fails_the_coverage_check():
    def forward(model, data):
        return model(data.x, data.batch) + data.u[:, :1] / data.u.sum(1, keepdim=True)

    case = gg.Case(Weighed(), [path_graph(SHARES, u=torch.ones(1, 2))], "graph_regression", forward=forward)
    verdict = case.verdict(case.explain(0, "occlusion"))
    assert verdict.grade == "doubtful"
    assert "NaN without its graph features" in str(verdict)


def test_an_absent_label_is_judged_by_what_lowers_it():
    model = Weighed()
    model.head = nn.Linear(2, 2, bias=False)
    model.head.weight.data = torch.tensor([[1.0, 0], [-1, 0]])
    shares = np.array([1.0, 9, -2, 4, 0.5, 3, -1, 6])
    case = gg.Case(model, [path_graph(shares)], "graph_multilabel")
    present, absent = (case.verdict(case.explain(0, "lrp", target=label)) for label in range(2))
    assert (present.rises, absent.rises, absent.grade) == (False, True, "faithful")
    close(absent.insertion["method"][1:], -np.sort(shares)[::-1].cumsum())
