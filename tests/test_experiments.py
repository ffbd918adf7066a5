"""The published experiments, against plain autograd and dense matrices."""

import numpy as np
import pytest
import torch
from oracles import normalised_adjacency
from rdkit import Chem
from scipy.stats import spearmanr
from sklearn.metrics import confusion_matrix, roc_auc_score
from study_models import CLASSES, group, relevance, trained_case
from torch_geometric.data import Batch
from zoo import specimen

import glassgraph as gg
from glassgraph import studies
from glassgraph.graphs import sources
from glassgraph.graphs.solubility import SUCROSE, read_familiar_molecules
from glassgraph.studies import variants

WORDS = list("abcdefghijkl")


@pytest.fixture(scope="module")
def case():
    return trained_case(feature_names=WORDS)


def predicted(case, x=None):
    return case.model(case.data.x if x is None else x, case.data.edge_index).argmax(1)


def ratios(case, node, model=None, norm=1):
    values = relevance(model or case.model, case.data, node, predicted(case)[node]).norm(norm, dim=1).double()
    return (values / values.sum()).numpy()


def test_class_features_and_their_occlusion(case):
    report, data, classes = studies.run(case, "class_features", share=0.25, top=3), case.data, predicted(case)
    table = report["accuracy"].set_index(["zeroed", "class"])["accuracy"]
    for own in range(CLASSES):
        members = (classes == own).nonzero()[:, 0].tolist()
        means = sum(relevance(case.model, data, node, own).sum(0) for node in members) / len(members)
        best, listed = means.topk(3), report["features"][report["features"]["class"] == f"class {own}"]
        assert listed["feature"].tolist() == [WORDS[column] for column in best.indices]
        assert listed["relevance"].tolist() == pytest.approx(best.values.tolist(), rel=1e-4)
        right = predicted(case, data.x.index_fill(1, best.indices, 0)) == data.y
        for other in range(CLASSES):
            among = data.test_mask & (data.y == other)
            assert table[f"class {own}", f"class {other}"] == pytest.approx(
                right[among].float().mean().item()
            )
        spoiled = data.test_mask & (data.y == own) & (classes == own) & ~right
        row = table.index.get_loc((f"class {own}", f"class {own}"))
        assert report.behind["accuracy"][row] == spoiled.nonzero()[:, 0].tolist() != []


@pytest.mark.parametrize("norm", [1, 2])
def test_contribution_ratios_and_intervals(case, norm):
    report, rows, shares = studies.run(case, "contributions", split="all", norm=f"l{norm}"), [], []
    for node in range(45):
        nodes, everyone = group(case, node).numpy(), ratios(case, node, norm=norm)
        own, members, others = everyone[node], everyone[nodes], everyone[nodes[nodes != node]]
        rows.append([own, members.mean(), np.median(members), members.std(), own == members.max()])
        if len(set(others)) > 1:
            shares.append(
                [
                    *np.histogram(others, 8)[0] / len(others),
                    *np.histogram(others, 8, weights=others)[0] / others.sum(),
                ]
            )
    assert report["ratios"]["ratio"].tolist() == pytest.approx(np.mean(rows, 0)[:4], abs=1e-6)
    assert report["standing"]["share"][0] == pytest.approx(np.mean(rows, 0)[4])
    assert report["intervals"]["share"].tolist() == pytest.approx(np.mean(shares, 0), abs=1e-6)
    assert report.behind["standing"][1] == [node for node, row in enumerate(rows) if not row[4]] != []


def test_contributions_of_a_model_that_is_no_gcn():
    subject = specimen("SAGE max")
    case, graph = subject.case(), subject.graph()
    assert case.methods()["gcn_lrp"]
    graph.x.requires_grad_()
    values = (graph.x * torch.autograd.grad(subject.logits(graph).max(), graph.x)[0]).abs().sum(1).detach()
    found = studies.run(case, "contributions")["nodes"].set_index("index")["ratio"][subject.index]
    assert found == pytest.approx((values[subject.index] / values.sum()).item(), rel=1e-4)


def test_latent_attention(case):
    report, blank = studies.run(case, "latent_attention"), variants.untrained(case, 0).model
    walks, expected = normalised_adjacency(case.data).double().matrix_power(2).numpy().round(9), []
    for node in case.indices("test"):
        if len(nodes := group(case, node).numpy()) >= 5:
            maps = np.stack([ratios(case, node), ratios(case, node, blank), walks[node]])[:, nodes]
            expected.append(spearmanr(maps.T)[0][[0, 0, 1], [1, 2, 2]])
    assert report["correlations"]["spearman"].tolist() == pytest.approx(np.nanmean(expected, 0), abs=2e-3)
    # On a 4-regular graph, a ratio is the count of shared neighbours over 25.
    ring = report["ring"].query("of == 'measured'")
    assert ring["shared"].tolist() == [5, 4, 3, 2, 1, 0]
    assert ring["ratio"].tolist() == pytest.approx(ring["shared"] / 25, abs=1e-6)
    assert "equal the prediction" in report.findings[-1]
    assert (
        "differ from the prediction"
        in studies.run(specimen("SAGE mean").case(), "latent_attention").findings[-1]
    )


def test_the_confusion_table(case):
    noisy = case.with_data(case.data.clone().update({"y": case.data.y.roll(4)}))
    report, tested = studies.run(noisy, "predictions"), case.data.test_mask
    expected = confusion_matrix(noisy.data.y[tested], predicted(case)[tested])
    assert report["confusion"]["count"].tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("name", ["infection", "infection-sum"])
def test_infection_scores_against_the_generators_own_truth(name):
    case, expected = gg.load(name), []
    for position in sorted({graph for graph, _ in case.indices("val")}):
        graph = case.data[position]
        for node in graph.edge_index[1, graph.edge_truth].unique().tolist():
            x, entering = graph.x.clone().requires_grad_(), graph.edge_index[1] == node
            [slopes] = torch.autograd.grad(case.model(x, graph.edge_index, graph.edge_attr)[0][node, 0], x)
            nodes = torch.cat([graph.edge_index[0, entering], torch.tensor([node])])
            causes = [*graph.edge_truth[entering].tolist(), False]
            expected.append(roc_auc_score(causes, slopes.square().sum(1)[nodes]))
    scores = studies.run(case, "infection", split="val")["scores"].set_index("method")
    assert scores["nodes"]["lrp"] == len(expected)
    assert scores["node_auroc"]["sensitivity"] == pytest.approx(np.mean(expected), abs=0.01)
    assert scores["cause_first"]["lrp"] > scores["cause_first"]["sensitivity"] + 0.5


def test_the_worked_outbreak_and_two_sick_neighbours():
    report = studies.run(gg.load("infection"), "infection", count=1)
    worked, pair = (
        report[name].query("kind == 'node'").set_index("id") for name in ("worked", "two_neighbours")
    )
    assert (worked["lrp"].idxmax(), worked["sensitivity"].idxmax(), worked["is_cause"].idxmax()) == (4, 2, 4)
    assert pair["winner"][2] < 0.05 * pair["winner"][1]
    assert pair["search"][2] == pytest.approx(pair["search"][1], rel=0.15)
    assert pair["search"][[1, 2]].sum() == pytest.approx(pair["winner"][[1, 2]].sum(), rel=0.05)


def test_a_new_outbreak_has_the_size_and_rates_that_were_asked():
    case = gg.load("infection")
    network = studies.run(case, "outbreak", nodes=40, sick=0.25, immune=0.1, virtual=0.5, seed=3)["network"]
    states = network["state"].value_counts()
    assert states[["sick", "immune", "healthy"]].tolist() == [10, 4, 26]
    assert abs(states["virtual"] - states["real"]) <= 1
    nodes = network.query("kind == 'node'")
    assert nodes["is_cause"][nodes["lrp"].idxmax()]
    assert "Scores need a newly infected node" in studies.run(case, "outbreak", virtual=1).findings[-1]
    for settings, cause in (({"sick": 0.7, "immune": 0.7}, "at most 1"), ({"node": 30}, "no node 30")):
        with pytest.raises(gg.GlassgraphError, match=cause):
            studies.run(case, "outbreak", **settings)


@pytest.fixture(scope="module")
def molecules():
    return gg.load("esol").with_data(read_familiar_molecules().data[:30])


def molecule_relevance(case, graph):
    batch = Batch.from_data_list([graph])
    inputs = batch.x.requires_grad_(), batch.edge_attr.requires_grad_()
    slopes = torch.autograd.grad(
        case.model(inputs[0], batch.edge_index, inputs[1], batch.batch).sum(), inputs
    )
    return [(tensor * slope).detach() for tensor, slope in zip(inputs, slopes, strict=True)]


def test_groups_and_features_over_a_data_set(molecules):
    benzenes, oxygen = [], []
    for graph in molecules.data:
        atoms, bonds = molecule_relevance(molecules, graph)
        for ring in Chem.MolFromSmiles(graph.smiles).GetSubstructMatches(Chem.MolFromSmarts("c1ccccc1")):
            inside = torch.isin(graph.edge_index, torch.tensor(ring)).all(0)
            benzenes.append(atoms[list(ring)].sum() + bonds[inside].sum())
        if "O" in graph.smiles.upper():
            oxygen.append(atoms[:, molecules.feature_names.index("is O")].sum())
    report = studies.run(molecules, "chemistry")
    found = report["groups"].set_index("group").loc["benzene rings"]
    assert (found["relevance"], found["occurrences"]) == pytest.approx(
        (np.mean(benzenes), len(benzenes)), rel=1e-3
    )
    assert report["atom_features"].set_index("feature")["relevance"]["is O"] == pytest.approx(
        np.mean(oxygen), rel=1e-3
    )


def test_one_molecule(molecules):
    report = studies.run(molecules, "chemistry", molecule=SUCROSE)
    assert report["groups"].set_index("group")["occurrences"]["aliphatic hydroxyl groups"] == 8
    assert report["sources"]["relevance"].sum() == pytest.approx(molecules.predict(SUCROSE).item(), abs=1e-4)
    assert "groups" not in studies.run(molecules, "chemistry", molecule="C").tables
    with pytest.raises(gg.GlassgraphError, match="not a valid SMILES"):
        studies.run(molecules, "chemistry", molecule="C(")


def test_a_graph_of_another_molecule_is_refused(molecules):
    graph = molecules.featurize("CC(C)CO").update({"smiles": "OCCCC"})
    with pytest.raises(gg.GlassgraphError, match="not the bonds of its SMILES"):
        studies.run(molecules.with_data([graph]), "chemistry")


def public(name):
    if not sources.is_present(name):
        pytest.skip(f"{name} is not in GLASSGRAPH_DATA")
    return gg.load(name)


@pytest.mark.real_data
def test_the_reported_findings_on_cora():
    case = public("cora")
    assert studies.run(case, "contributions")["standing"]["share"][0] > 0.70
    accuracy = studies.run(case, "class_features")["curves"].groupby(["line", "features"])["accuracy"].mean()
    assert accuracy["this class"].iloc[-1] < 0.05 < 0.65 < accuracy["other classes"].iloc[-1]


@pytest.mark.real_data
def test_the_reported_findings_on_solubility():
    case = public("esol")
    groups = studies.run(case, "chemistry", count=200)["groups"].set_index("group")
    assert (
        groups["relevance_low"]["aliphatic hydroxyl groups"] > 0 > groups["relevance_high"]["aromatic rings"]
    )
    batch = Batch.from_data_list(case.data[-339:])
    errors = case.model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)[:, 0].detach() - batch.y
    rows = studies.run(case, "predictions")["predictions"].sort_values("index")
    assert rows["error"].tolist() == pytest.approx(errors.tolist(), abs=1e-4)
