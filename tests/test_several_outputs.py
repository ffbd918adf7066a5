"""Studies, learned masks and intrinsic models on independent labels and on several values.

The oracle for one label or value is the same network with only that column: a case of the ordinary kind.
"""

from functools import cache

import numpy as np
import pytest
import torch
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from study_models import OwnGCN, Weighed, communities, path_graph, relevance
from torch import nn
from torch.distributions import Bernoulli, kl_divergence

import glassgraph as gg
from glassgraph import studies
from glassgraph.explainers.objectives import Likeness
from glassgraph.task import Task

NAMES = ["first", "either", "third"]
KINDS = ["multilabel", "regression"]


class Columns(nn.Module):
    def __init__(self, network, start, stop, scale):
        super().__init__()
        self.network, self.start, self.stop, self.scale = network, start, stop, scale

    def forward(self, x, edge_index):
        return (self.network(x, edge_index) * self.scale)[:, self.start : self.stop]


@cache
def network_and_labels():
    data = communities()
    labels = torch.stack([data.y == 0, data.y < 2, data.y == 2], 1).float()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = OwnGCN(12, 3)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(25):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(data.x, data.edge_index), labels).backward()
        optimiser.step()
    labels[1::7, 1], labels[2::5, 2], labels[4] = torch.nan, torch.nan, torch.nan
    return network.requires_grad_(False), labels


@cache
def case_of(kind, column=None):
    network, labels = network_and_labels()
    data, scale = communities(), torch.tensor([1.0, 1.0, 1.0] if kind == "multilabel" else [0.5, 1.0, 512.0])
    data.y = labels * scale
    if kind == "multilabel":
        data.y[:, 2] = data.y[:, 2].nan_to_num(-1)
    if column is None:
        return gg.Case(Columns(network, 0, 3, scale), data, f"node_{kind}", class_names=NAMES)
    data.y = data.y[:, column].nan_to_num(-1).long() if kind == "multilabel" else data.y[:, column]
    task = "node_classification" if kind == "multilabel" else "node_regression"
    return gg.Case(Columns(network, column, column + 1, scale), data, task)


def outputs_of(case):
    return case.model(case.data.x, case.data.edge_index)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("gnn_explainer", {"epochs": 15, "seeds": 1}),
        ("graphmask_direct", {"epochs": 25}),
        ("erasure", {"samples": 64}),
        ("graph_lime", {"rho": 0.01}),
    ],
)
def test_a_mask_for_one_column_ignores_the_others(kind, method, settings):
    assert outputs_of(case_of(kind))[[3, 40], 2].sign().tolist() == [-1, 1]
    for node in (3, 40):
        ours = case_of(kind).explain(node, method, target="third", **settings)
        alone = case_of(kind, 2).explain(node, method, **settings)
        name = "feature_scores" if method == "graph_lime" else "edge_scores"
        torch.testing.assert_close(getattr(ours, name), getattr(alone, name), atol=1e-4, rtol=1e-3)


def test_pg_explainer_keeps_the_explained_labels_answer_whichever_label_is_likeliest():
    case, settings = case_of("multilabel"), {"epochs": 3, "samples": 16}
    network, scale = case.model.network, torch.tensor([1.0, 1e-3, 1.0])
    # Here another label is the likeliest on many nodes, and the explained one is the same.
    other = case.with_model(Columns(network, 0, 3, scale))
    ours, theirs = (own.explain(40, "pg_explainer", **settings) for own in (case, other))
    assert (ours.target, theirs.target) == (2, 2)
    assert not outputs_of(case).argmax(1).equal(outputs_of(other).argmax(1))
    torch.testing.assert_close(ours.edge_scores, theirs.edge_scores, atol=1e-4, rtol=0)


def test_labels_diverge_as_independent_coins_and_each_has_to_agree():
    seen = torch.tensor([[7.0, 8.0], [-7.0, 9.0], [8.0, -7.0], [9.0, 7.0]])
    masked, likeness = seen * torch.tensor([0.5, 1.0]), Likeness.of(seen, Task("graph", "multilabel"))
    masked[0, 1] = -1
    expected = kl_divergence(Bernoulli(logits=seen), Bernoulli(logits=masked)).mean(1)
    torch.testing.assert_close(likeness.divergence(seen, masked), expected)
    assert likeness.agrees(seen, masked).tolist() == [False, True, True, True]
    assert likeness.agreement(seen, masked) == 0.75
    assert likeness.agrees(seen, seen - 20).tolist() == [False] * 4


@pytest.mark.parametrize("kind", KINDS)
def test_gates_are_fitted_once_and_judged_on_the_explained_column(kind):
    case = case_of(kind)
    case.fit_gates(steps=40, rate=0.1, agreement=0, tolerance=10)
    outputs, verdicts = outputs_of(case), []
    for column in range(3):
        found = list(case.explain_many(range(45), "graphmask", target=column))
        own, masked = outputs[:, column], torch.tensor([each.details["masked_output"] for each in found])
        same = (
            (masked > 0) == (own > 0)
            if kind == "multilabel"
            else (masked - own).abs() <= own.std(correction=0) / 4
        )
        assert [each.details["agrees"] for each in found] == same.tolist()
        verdicts += same.tolist()
    assert set(verdicts) == {True, False}
    report = studies.run(case, "gate_usage", split="all", target="third")
    assert report["examples"].sort_values("index")["agrees"].tolist() == same.tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit", ["labels", "predictions"])
def test_intrinsic_models_fit_one_column_and_skip_its_gaps(kind, fit):
    case, alone = case_of(kind), case_of(kind, 2)
    ours = case.linear_model(3, target=2, fit=fit)
    theirs = alone.linear_model(3, target=len(alone.class_names) - 1, fit=fit)
    assert (ours.target, ours.prediction, ours.quality) == (2, theirs.prediction, theirs.quality)
    torch.testing.assert_close(ours.feature_scores, theirs.feature_scores)
    assert case.decision_tree(3, target=2, fit=fit) == alone.decision_tree(3, fit=fit)


def test_each_label_is_measured_where_it_is_known():
    case, labels = case_of("multilabel"), network_and_labels()[1].numpy()
    report, outputs = studies.run(case, "predictions", split="all"), outputs_of(case).numpy()
    for column, row in report["labels"].iterrows():
        known = np.flatnonzero(~np.isnan(labels[:, column]))
        truth, own = labels[known, column], outputs[known, column]
        expected = [roc_auc_score(truth, own), precision_score(truth, own > 0), recall_score(truth, own > 0)]
        assert [*row[["auroc", "precision", "recall"]]] == pytest.approx(expected)
        assert (row["label"], row["labelled"]) == (NAMES[column], len(known))
        assert sorted(report.behind["labels"][column]) == known[(own > 0) != truth].tolist()
    assert sorted(report["predictions"]["index"]) == [node for node in range(45) if node != 4]


def test_each_value_is_measured_where_it_is_known():
    case = case_of("regression")
    errors = (outputs_of(case) - case.data.y).square().nanmean(0).sqrt().tolist()
    assert [*studies.run(case, "predictions", split="all")["outputs"]["rmse"]] == pytest.approx(errors)
    alone = studies.run(case_of("regression", 1), "predictions")["predictions"]
    assert studies.run(case, "predictions", output=1)["predictions"].drop(columns="output").equals(alone)


def test_the_scoreboard_takes_turns_and_measures_values_in_their_own_deviations():
    case, settings = case_of("regression"), {"methods": "lrp", "count": 6, "checks": 0}
    report = studies.run(case, "scoreboard", **settings)
    assert report["targets"].query("method == 'lrp'")["predictions"].tolist() == [2, 2, 2]
    measures = ["deletion_gain", "insertion_gain", "fidelity_plus", "fidelity_minus"]
    alone = studies.run(case_of("regression", 2), "scoreboard", **settings)["predictions"]
    chosen = studies.run(case, "scoreboard", target="third", **settings)["predictions"]
    np.testing.assert_allclose(chosen[measures], alone[measures], rtol=1e-3, atol=1e-2)
    turns = report["predictions"].query("target == 'third'")
    deviation = float(outputs_of(case)[:, 2].std(correction=0))
    np.testing.assert_allclose(
        turns[measures] * deviation, alone.loc[turns.index, measures], rtol=1e-3, atol=1e-2
    )


def summed(task, weights, graphs):
    model = Weighed()
    model.head.weight.data = torch.tensor(weights)
    return gg.Case(model, graphs, task)


def test_fidelity_counts_flips_of_the_label_and_not_of_the_likeliest_one():
    # Label 1 is 5 + 1 - 3 with every node, and -2 without the first. Label 0 is always the likeliest.
    case = summed("graph_multilabel", [[0.0, 9.0], [1.0, 0.0]], [path_graph([5, 1, -1, -1, -1])])
    rows = studies.run(case, "scoreboard", methods="lrp", checks=1)["predictions"].query("method == 'lrp'")
    flips = rows.set_index("target")[["fidelity_plus", "fidelity_minus"]]
    assert (flips.loc["label 0"].tolist(), flips.loc["label 1"].tolist()) == ([0, 0], [1, 0])


def test_true_causes_count_only_for_the_output_that_they_are_about():
    shares = torch.tensor([5.0, 1.0, 4.0, 2.0, 3.0])

    def taus(truth, **settings):
        case = summed("graph_regression", [[1.0, 0.0], [-1.0, 0.0]], [path_graph(shares, node_truth=truth)])
        rows = studies.run(case, "scoreboard", methods="lrp", checks=0, **settings)["predictions"]
        return [*rows.query("method == 'lrp'").get("kendall_tau", [])]

    assert taus(torch.stack([shares, -shares], 1)) == pytest.approx([1, 1])
    assert (taus(shares), taus(shares, target=0)) == ([], pytest.approx([1]))


def test_each_labels_features_are_zeroed_and_its_positives_counted():
    case, labels = case_of("multilabel"), network_and_labels()[1]
    report, data = studies.run(case, "class_features", split="all", share=0.25, top=3), case.data
    accuracy = report["accuracy"].set_index(["zeroed", "class"])["accuracy"]
    for column, name in enumerate(NAMES):
        given = (outputs_of(case)[:, column] > 0).nonzero()[:, 0]
        means = torch.stack([relevance(case.model, data, node, column).sum(0) for node in given]).mean(0)
        top = means.topk(3)
        listed = report["features"][report["features"]["class"] == name]
        assert [*listed["relevance"]] == pytest.approx(top.values.tolist(), abs=1e-3)
        after = case.model(data.x.index_fill(1, top.indices, 0), data.edge_index) > 0
        expected = [after[labels[:, other] == 1, other].float().mean().item() for other in range(3)]
        assert [*accuracy[name][NAMES]] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["contributions", "latent_attention"])
def test_contributions_are_those_of_the_chosen_column(name):
    report = studies.run(case_of("multilabel"), name, target="2", count=8)
    measure = "ratio" if name == "contributions" else "trained"
    alone = studies.run(case_of("multilabel", 2), name, count=8)
    np.testing.assert_allclose(report["nodes"][measure], alone["nodes"][measure], atol=1e-5)
    assert "'third'" in report.findings[-1]


@pytest.mark.parametrize(
    ("column", "target", "cause"),
    [(None, "thrid", "Did you mean 'third'"), (None, 3, "no label 3"), (0, 1, "one class")],
)
def test_a_target_that_the_model_lacks_is_refused(column, target, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        studies.run(case_of("multilabel", column), "scoreboard", target=target)
