"""Verdicts, against the model itself on whole graphs and against sums whose shares are known."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import normalised_adjacency
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from study_models import Weighed, group, outputs_without, path_graph, relevance, trained_case
from zoo import specimen

import glassgraph as gg
from glassgraph.evaluation import verdicts
from glassgraph.evaluation.ranks import auroc, rank_correlation

NODE = 4


@pytest.fixture(scope="module")
def case():
    return trained_case()


def sum_case(shares):
    return gg.Case(Weighed(), [path_graph(shares)], "graph_regression")


@pytest.mark.parametrize("removal", ["mask", "delete"])
def test_curves_are_what_the_model_gives_on_the_whole_graph(case, removal):
    explanation = case.explain(NODE, "lrp")
    verdict, nodes = case.verdict(explanation, removal=removal), group(case, NODE)
    order = nodes[
        relevance(case.model, case.data, NODE, explanation.target).sum(1)[nodes].argsort(descending=True)
    ]

    def output(gone):
        return float(outputs_without(case, NODE, gone, removal)[explanation.target])

    deleted, inserted = (
        (shares * len(order)).round().astype(int) for shares in (verdict.deleted, verdict.inserted)
    )
    assert verdict.items == len(order) == 8
    assert verdict.deletion["method"] == pytest.approx([output(order[:k]) for k in deleted], abs=1e-4)
    assert verdict.insertion["method"] == pytest.approx([output(order[k:]) for k in inserted], abs=1e-4)
    assert verdict.how in verdict.headline
    assert verdict.how == {"mask": "nodes masked", "delete": "nodes deleted"}[removal]


def test_the_structure_baseline_removes_nodes_by_their_walk_weight(case):
    weights = normalised_adjacency(case.data).double().matrix_power(2)
    node = next(
        n
        for n in range(45)
        if 5 < len(group(case, n)) == len(weights[n, group(case, n)].round(decimals=6).unique())
    )
    explanation, nodes = case.explain(node, "lrp"), group(case, node)
    verdict, order = case.verdict(explanation), nodes[weights[node, nodes].argsort(descending=True)]
    counts = (verdict.deleted * len(order)).round().astype(int)
    expected = [float(outputs_without(case, node, order[:k])[explanation.target]) for k in counts]
    assert verdict.deletion["structure"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_regression_is_judged_in_the_direction_that_its_items_push_it(sign):
    shares = sign * np.array([1.0, 9, -2, 4, 0.5, 3, -1, 6])
    case = sum_case(shares)
    verdict = case.verdict(case.explain(0, "lrp"))
    strongest_first = sign * np.sort(sign * shares)[::-1]
    inserted = np.concatenate([[0], strongest_first.cumsum()])
    assert verdict.insertion["method"] == pytest.approx(inserted, abs=1e-5)
    assert verdict.deletion["method"] == pytest.approx(shares.sum() - inserted, abs=1e-5)
    # On a sum, an order and its reverse average to the straight line, whose area is half the total.
    gain = sign * (np.trapezoid(inserted, dx=1 / 8) - shares.sum() / 2)
    assert [found.gain for found in verdict.against["random"].values()] == pytest.approx([gain] * 3, abs=1e-5)
    assert (verdict.rises, verdict.grade) == (sign < 0, "faithful")


def test_a_perfect_ranking_is_faithful_though_luck_often_matches_it():
    case = sum_case([8.0, 0, 0.01, 0, 0])
    assert case.verdict(case.explain(0, "lrp")).grade == "faithful"


def test_a_reversed_explanation_loses_and_a_tie_is_called_a_tie(case):
    good = case.explain(NODE, "lrp")
    assert case.verdict(good).headline == "Beats random and structure (nodes masked)."
    reversed_ = case.verdict(replace(good, node_scores=-good.node_scores))
    assert (reversed_.grade, reversed_.headline) == (
        "unfaithful",
        "Loses to random and structure (nodes masked).",
    )
    tie = case.verdict(case.explain(NODE, "structure")).against["structure"]
    assert {(found.outcome, found.gain) for found in tie.values()} == {("ties with", 0)}


@pytest.mark.parametrize("removal", ["mask", "delete"])
def test_a_random_ranking_is_seldom_called_better_than_random(case, removal):
    explanations = [case.explain(NODE, "random", seed=seed) for seed in range(40)]
    found = verdicts(case, explanations, removal=removal, seeds=1)
    assert sum(verdict.against["random"]["both"].outcome == "beats" for verdict in found) <= 6


@pytest.mark.parametrize(
    ("shares", "method", "cause"),
    [
        ([3.0], "lrp", "1 node to rank"),
        ([3.0, 1, 2], "lrp", "3 nodes to rank"),
        ([0.0] * 6, "random", "does not move"),
        ([3.0, 1, 2, 5, 4], "sensitivity", "the same score"),
    ],
)
def test_where_nothing_can_be_told_the_verdict_says_so(shares, method, cause):
    case = sum_case(shares)
    verdict = case.verdict(case.explain(0, method))
    assert (verdict.grade, verdict.against["random"]["both"].outcome) == ("undecided", "ties with")
    assert cause in verdict.headline


def test_seeds_and_panes_agree_as_scipy_says(case):
    explanations = [case.explain(NODE, "lime", samples=6), case.explain(NODE, "lrp"), case.explain(0, "lrp")]
    lime, lrp, other = verdicts(case, explanations)
    runs = [case.explain(NODE, "lime", samples=6, seed=seed).node_scores for seed in (0, 1000, 2000)]
    checks = {check.name: check for check in lime.checks}
    assert checks["seeds"].value == pytest.approx(
        np.mean([spearmanr(*two)[0] for two in combinations(runs, 2)])
    )
    assert not checks["seeds"].passed
    assert lime.grade != "faithful"
    assert checks["fit"].value == explanations[0].details["r2"]
    rho = pytest.approx(spearmanr(runs[0], explanations[1].node_scores)[0])
    assert (lime.agreement, lrp.agreement, other.agreement) == ({1: rho}, {0: rho}, {})


def test_too_few_steps_fail_the_completeness_check():
    subject = specimen("layer norm")
    case, graph = subject.case(), subject.graph()
    explanation = case.explain(3, "integrated_gradients", steps=1)
    graph.x = torch.zeros_like(graph.x)
    change = explanation.output - subject.logits(graph)[explanation.target].item()
    [check] = case.verdict(explanation).checks
    assert check.value == pytest.approx(abs(explanation.node_scores.sum().item() / change - 1), rel=1e-3)
    assert "raise `steps`" in check.words


@pytest.mark.parametrize("over", ["nodes", "edges", "features"])
def test_an_explanation_is_judged_on_what_it_scores(case, over):
    verdict = case.verdict(case.explain(NODE, "occlusion", over=over))
    assert (verdict.over, verdict.against["random"]["both"].outcome) == (over, "beats")
    assert ("structure" in verdict.against) == (over != "features")


def test_bad_choices_are_refused(case):
    with pytest.raises(gg.GlassgraphError, match="Did you mean 'delete'"):
        case.verdict(case.explain(NODE, "lrp"), removal="deleted")
    with pytest.raises(gg.GlassgraphError, match="scores no features"):
        case.verdict(case.explain(NODE, "occlusion"), over="features")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=12))
def test_rank_statistics_with_ties(pairs):
    first, second = np.array(pairs).T
    assert rank_correlation(first, second) == pytest.approx(spearmanr(first, second)[0], nan_ok=True)
    assert auroc(first, second > 2) == pytest.approx(roc_auc_score(second > 2, first), nan_ok=True)
