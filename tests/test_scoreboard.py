"""The scoreboard's measures, against PyG's metrics, scikit-learn, SciPy and the model itself."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from study_models import Weighed, group, outputs_without, path_graph, relevance, trained_case
from torch_geometric.explain.metric import characterization_score
from zoo import specimen

import glassgraph as gg
from glassgraph import studies
from glassgraph.explainers import METHODS
from glassgraph.graphs import sources
from glassgraph.studies import estimates, variants


@pytest.fixture(scope="module")
def case():
    return trained_case()


@pytest.fixture(scope="module")
def report(case):
    return studies.run(
        case, "scoreboard", methods="lrp, lrp:rule=alpha_beta, sensitivity", checks=50, keep=0.4
    )


def rows_of(report, method):
    return report["predictions"].query("method == @method").set_index("index")


def scores_of(report, method):
    return report["scores"].set_index("method").loc[method]


def test_fidelity_and_characterisation(case, report):
    changes = []
    for node in rows_of(report, "lrp").index:
        target, nodes = int(case.predict(node).argmax()), group(case, node)
        order = nodes[relevance(case.model, case.data, node, target).sum(1)[nodes].argsort(descending=True)]
        top = max(round(0.4 * len(order)), 1)
        changes.append(
            [outputs_without(case, node, gone).argmax() != target for gone in (order[:top], order[top:])]
        )
    plus, minus = torch.tensor(changes).float().mean(0)
    scores = scores_of(report, "lrp")
    assert 0 < plus < 1
    assert scores[["fidelity_plus", "fidelity_minus"]].tolist() == pytest.approx([plus.item(), minus.item()])
    assert scores["characterisation"] == pytest.approx(characterization_score(plus, minus).item())


def test_contrastivity_sparsity_and_the_two_checks(case, report):
    checked = rows_of(report, "lrp")
    blank, noisy = variants.untrained(case, 0).model, variants.jittered(case, [], 0).data
    for node, row in checked.iterrows():
        nodes, (target, rival) = group(case, node), case.predict(node).topk(2).indices
        own, other = (relevance(case.model, case.data, node, c)[nodes] for c in (target, rival))
        first, second = (set(np.flatnonzero(r.sum(1) > max(0.01 * r.sum(1).max(), 0))) for r in (own, other))
        assert row["contrastivity"] == pytest.approx(len(first ^ second) / len(first | second))
        assert row["sparsity"] == pytest.approx(1 - len(first | second) / len(nodes))
        again, unlearned = (
            relevance(case.model, noisy, node, target),
            relevance(blank, case.data, node, target),
        )
        assert row["stability"] == pytest.approx(stats.spearmanr(own.sum(1), again[nodes].sum(1))[0])
        for name, axis in (("randomised", 1), ("randomised_features", 0)):
            expected = (
                abs(stats.spearmanr(own.sum(axis), unlearned[nodes].sum(axis))[0]) if unlearned.any() else 0
            )
            assert row[name] == pytest.approx(expected)
    assert scores_of(report, "structure")["randomised"] == pytest.approx(1)
    assert (noisy.x / case.data.x).std() == pytest.approx(0.05, rel=0.1)


def test_untrained_shares_no_weight_and_leaves_the_model_alone():
    subject = specimen("GAT")
    case, before = subject.case(), {name: p.clone() for name, p in subject.model.named_parameters()}
    state = torch.get_rng_state()
    for name, parameter in variants.untrained(case, 0).model.named_parameters():
        assert not torch.isclose(parameter, before[name]).any()
    assert all(parameter.equal(before[name]) for name, parameter in subject.model.named_parameters())
    assert torch.get_rng_state().equal(state)


def test_intervals_are_those_of_scipy(report):
    gains = rows_of(report, "lrp")["deletion_gain"]
    paired = stats.ttest_rel(gains, rows_of(report, "structure")["deletion_gain"]).confidence_interval()
    scores, flips = scores_of(report, "lrp"), rows_of(report, "lrp")["fidelity_plus"]
    assert scores[["over_structure_low", "over_structure_high"]].tolist() == pytest.approx(paired, abs=1e-5)
    wilson = stats.binomtest(int(flips.sum()), len(flips)).proportion_ci(method="wilson")
    assert scores[["fidelity_plus_low", "fidelity_plus_high"]].tolist() == pytest.approx(wilson)
    for count in (300, 3000):
        squares = np.random.default_rng(0).normal(size=count) ** 2
        theirs = stats.bootstrap([squares], np.mean, n_resamples=2000, method="percentile", random_state=1)
        _, *ours = estimates.combined("rmse", np.sqrt, squares).values()
        assert ours == pytest.approx(np.sqrt(theirs.confidence_interval), rel=0.015)


def test_the_findings_name_what_beats_both_baselines(case, report):
    assert any(line.startswith("Clearly better than both baselines: lrp") for line in report.findings)
    random = scores_of(report, "random")
    assert random["deletion_gain_low"] < 0 < random["deletion_gain_high"]
    pairs = [
        [case.explain(n, m).node_scores for m in ("lrp", "sensitivity")] for n in rows_of(report, "lrp").index
    ]
    agreement = report["agreement"].set_index(["first", "second"])["spearman"]
    assert agreement["lrp", "sensitivity"] == pytest.approx(np.mean([stats.spearmanr(*p)[0] for p in pairs]))


def test_truth_is_scored_per_graph_with_the_best_right_answer():
    generator = np.random.default_rng(0)
    shares, options = generator.normal(size=(8, 9)) + 1, generator.random((8, 2, 9)) < 0.4
    options[0], options[1:, :, 0], options[1:, :, 1] = False, True, False
    graphs = [
        path_graph(own, node_truth=torch.tensor(marks.any(0)), node_truth_options=marks)
        for own, marks in zip(shares, options, strict=True)
    ]
    report = studies.run(
        gg.Case(Weighed(), graphs, "graph_regression"), "scoreboard", methods="lrp", checks=0
    )
    known, scores = list(zip(shares[1:], options[1:], strict=True)), scores_of(report, "lrp")
    assert scores["auroc"] == pytest.approx(
        np.mean([max(roc_auc_score(m, s) for m in marks) for s, marks in known])
    )
    f1 = [max(f1_score(mark, abs(own) > abs(own).max() / 2) for mark in marks) for own, marks in known]
    assert scores["f1"] == pytest.approx(np.mean(f1))
    assert "which 7 of them have" in report.findings[-1]


def test_a_regression_with_true_shares():
    shares = np.random.default_rng(1).normal(size=(5, 10))
    graphs = [path_graph(own, node_truth=torch.tensor(own**3)) for own in shares]
    report = studies.run(gg.Case(Weighed(), graphs, "graph_regression"), "scoreboard", methods="lrp")
    ordered = np.sort(shares * np.sign(shares.sum(1, keepdims=True)))
    rows = rows_of(report, "lrp")
    assert rows["kendall_tau"].tolist() == pytest.approx([1] * 5)
    assert rows["fidelity_plus"].tolist() == pytest.approx(abs(ordered[:, -2:].sum(1)), abs=1e-5)
    assert rows["fidelity_minus"].tolist() == pytest.approx(abs(ordered[:, :-2].sum(1)), abs=1e-5)


def test_a_node_has_only_its_own_causes():
    case = gg.load("ba-shapes")
    rows = rows_of(studies.run(case, "scoreboard", methods="sensitivity", count=8, checks=0), "sensitivity")
    assert rows["auroc"].notna().tolist() == [case.label(node) > 0 for node in rows.index]
    assert 0 < rows["auroc"].count() < 8
    for node, found in rows["auroc"].dropna().items():
        explanation = case.explain(node, "sensitivity", target=case.label(node))
        pairs, inverse = explanation.edge_index.sort(0).values.unique(dim=1, return_inverse=True)
        own_house = ((pairs - 300).div(5, rounding_mode="floor") == (node - 300) // 5).all(0)
        assert found == pytest.approx(roc_auc_score(own_house, np.bincount(inverse, explanation.edge_scores)))


def test_every_method_is_measured_or_left_out_with_its_reason(case, monkeypatch):
    for name in ("pg_explainer", "graphmask_direct", "gnn_explainer"):
        monkeypatch.delitem(METHODS, name)
    report = studies.run(case, "scoreboard", count=2, checks=1)
    applying = {name for name, obstacle in case.methods().items() if not obstacle} - {"graphmask"}
    assert set(report["scores"]["method"]) == applying - {"graph_lime"} | {
        "lrp:rule=gamma",
        "lrp:rule=alpha_beta",
    }
    assert report["left_out"].query("method == 'graph_lime'")["reason"].str.contains("features").all()


@pytest.mark.parametrize(
    ("methods", "cause"),
    [("lpr", "Did you mean 'lrp'"), ("lrp:rule=delta", "rule"), ("lime:sample=5", "samples")],
)
def test_a_wrong_entrant_is_refused(case, methods, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        studies.run(case, "scoreboard", methods=methods)


@pytest.mark.real_data
def test_the_best_method_finds_benzene_rings():
    if not sources.is_present("benzene"):
        pytest.skip("the benzene set is not in GLASSGRAPH_DATA")
    whole = gg.load("benzene")
    case = whole.with_data([whole.data[position] for position in whole.indices("test")[:60]])
    rows = rows_of(studies.run(case, "scoreboard", methods="occlusion", checks=0), "occlusion")
    expected = [
        max(roc_auc_score(marks, case.explain(i, "occlusion", target=1).node_scores) for marks in options)
        for i in rows.index
        if case.label(i) and (options := [m for m in case.graph(i).node_truth_options if not m.all()])
    ]
    assert rows["auroc"].dropna().tolist() == pytest.approx(expected)
    assert np.mean(expected) >= 0.99
