"""`Case` at its edges: bad input, bare graphs, limits, results in other forms, and simple models."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
import zoo
from every_method import QUICK, applicable, scores_of
from oracles import close, normalised_adjacency, on_edges, on_nodes
from sklearn.tree import DecisionTreeClassifier
from torch_geometric.data import Data

import glassgraph as gg
from glassgraph import gallery
from glassgraph.engine import copies, masking
from glassgraph.explainers import METHODS, gates


@pytest.fixture(scope="module")
def specimen():
    return zoo.specimen("GCN")


@pytest.mark.parametrize(
    ("index", "method", "options", "message"),
    [
        (24, "lrp", {}, "no node 24.*0 to 23"),
        (-1, "lrp", {}, "no node -1"),
        (1.5, "lrp", {}, "no node 1.5"),
        ("CCO", "lrp", {}, "no node 'CCO'"),
        (3, "lpr", {}, "lpr.*lrp"),
        (3, "lrp", {"rul": "gamma"}, "rul.*rule"),
        (3, "lrp", {"rule": "beta"}, "rule='beta'.*epsilon"),
        (3, "lrp", {"epsilon": float("nan")}, "epsilon=nan"),
        (3, "lime", {"samples": 0}, "samples=0"),
        (3, "lrp", {"target": 3}, "no class 3"),
        (3, "lrp", {"target": 1, "versus": 1}, "explained class itself"),
        (3, "cam", {}, "cam needs .* pooling"),
    ],
)
def test_a_bad_question_gets_one_clear_message(specimen, index, method, options, message):
    with pytest.raises(gg.GlassgraphError, match=message):
        specimen.case().explain(index, method, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "nodes"}, "node_classification"),
        ({"task": "graph_classification"}, "row for each graph"),
        ({"model": {}}, "torch.nn.Module"),
        ({"data": []}, "non-empty list"),
        ({"data": zoo.random_graph(features=2)}, "failed on this data"),
        ({"data": Data(x=torch.ones(2, 6), edge_index=torch.tensor([[0], [2]]))}, "Number the nodes from 0"),
        ({"class_names": ["a"]}, "1 class_names"),
        ({"device": "abacus"}, "abacus"),
        ({"scale": 2}, "for a regression"),
        ({"task": "node_regression", "scale": [1, 2]}, "one for each output"),
        ({"output": 1}, "returns one tensor"),
    ],
)
def test_a_bad_case_gets_one_clear_message(specimen, change, message):
    with pytest.raises(gg.GlassgraphError, match=message):
        gg.Case(**{"model": specimen.model, "data": specimen.data, "task": specimen.task} | change)


def assert_explains(case, index):
    for method in applicable(case):
        result = case.explain(index, method, **({} if method == "graphmask" else QUICK.get(method, {})))
        close(result.output, case.predict(index)[result.target])
        assert all(scores.isfinite().all() for scores in scores_of(result).values())
    result = case.explain(index, "lrp", rule="epsilon")
    assert sum(result.ledger.values()) == pytest.approx(result.output, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("smiles", ["C", "[Na+].[Cl-]", "CC(=O)[O-].[K+]"])
def test_methane_and_salts_are_explained(smiles):
    assert_explains(gg.load("esol"), smiles)


@pytest.mark.real_data
def test_citeseers_featureless_and_isolated_nodes_are_explained():
    if not gallery.RECIPES["citeseer"].available():
        pytest.skip("CiteSeer is not at hand")
    case = gg.load("citeseer")
    linked = torch.isin(torch.arange(case.data.num_nodes), case.data.edge_index)
    for awkward in (~case.data.x.any(1), ~linked):
        assert_explains(case, int(awkward.nonzero()[0]))


def test_work_past_the_limit_is_refused_with_the_setting_to_change(specimen, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_MAX_WORK", "1000")
    case = specimen.case()
    for method, name in {
        "lime": "samples",
        "integrated_gradients": "steps",
        "gnn_explainer": "epochs",
        "graphmask": "steps",
    }.items():
        with pytest.raises(gg.GlassgraphError, match=f"`{name}`.*GLASSGRAPH_MAX_WORK"):
            case.explain(3, method)


def hub(spokes=600):
    edge_index = torch.stack([torch.arange(1, spokes + 1), torch.zeros(spokes, dtype=torch.long)])
    torch.manual_seed(0)
    data = Data(x=torch.randn(spokes + 1, zoo.FEATURES), edge_index=edge_index)
    return zoo.Specimen(zoo.Plain(), data, zoo.plain, index=0).double()


def test_a_small_memory_budget_gives_the_same_numbers_in_smaller_chunks(monkeypatch):
    specimen, sizes, outputs = hub(), [], masking.Masker.outputs
    expected = {
        method: specimen.case().explain(0, method) for method in ("occlusion", "integrated_gradients")
    }
    monkeypatch.setenv("GLASSGRAPH_MEMORY_MB", "4")
    monkeypatch.setattr(
        masking.Masker, "outputs", lambda own, nodes: sizes.append(len(nodes)) or outputs(own, nodes=nodes)
    )
    case = specimen.case()
    for method, result in expected.items():
        close(case.explain(0, method).node_scores, result.node_scores, 1e-9)
    # One copy holds at least a message and a state for each spoke.
    assert max(sizes) * 600 * 2 * zoo.HIDDEN * 8 < 4 * 2**20


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    case, outputs = hub(60).case(), masking.Masker.outputs
    expected = case.explain(0, "occlusion").node_scores

    def short_of_memory(own, nodes):
        if len(nodes) > most:
            raise torch.OutOfMemoryError
        return outputs(own, nodes=nodes)

    monkeypatch.setattr(masking.Masker, "outputs", short_of_memory)
    most = 0
    with pytest.raises(gg.GlassgraphError, match="out of memory"):
        case.explain(0, "occlusion")
    most = 9
    close(case.explain(0, "occlusion").node_scores, expected, 1e-9)


@pytest.mark.parametrize(
    "work",
    [
        lambda case: case.verdict(case.explain(0, "lrp")).deletion["random"],
        lambda case: case.deletion_curve(case.explain(0, "lrp"), removal="delete").outputs,
    ],
    ids=["verdict", "curve"],
)
def test_other_work_survives_running_out_of_memory_too(monkeypatch, work):
    case, capacity, seen = hub(60).case(), copies.capacity, []
    expected = work(case)

    def short_of_memory(field):
        seen.append(capacity(field))
        if seen[-1] > seen[0] // 4:
            raise torch.OutOfMemoryError
        return seen[-1]

    monkeypatch.setattr(copies, "capacity", short_of_memory)
    np.testing.assert_allclose(work(case), expected, atol=1e-9)
    assert min(seen) == seen[0] // 4


def test_gates_are_fitted_on_smaller_batches_when_memory_runs_out(monkeypatch, tmp_path):
    case, run, sizes = hub(200).case(), gates.GatedRun.__init__, []

    def short_of_memory(own, trace, program):
        run(own, trace, program)
        if len(own.original) > 32:
            raise torch.OutOfMemoryError
        sizes.append(len(own.original))

    monkeypatch.setattr(gates.GatedRun, "__init__", short_of_memory)
    assert case.fit_gates(steps=2, path=tmp_path / "gates")["agreement"] == 1
    assert max(sizes) == 32


def test_a_result_is_the_same_when_copied_stored_or_first_read_in_inference_mode(specimen):
    case = specimen.case()
    expected = case.explain(5, "lrp")
    for change in (copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e)), dataclasses.replace, lambda e: e):
        result = change(list(case.explain_many([3, 5, 7], "lrp"))[1])
        with torch.inference_mode():
            assert not result.node_scores.is_inference()
        assert isinstance(result, gg.Explanation)
        assert result.edge_index.equal(expected.edge_index)
        assert result.edge_feature_scores is None
        close(result.layer_edge_scores, expected.layer_edge_scores)
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.node_scores = None


def test_a_result_as_a_table_and_as_pygs_explanation(specimen):
    result = specimen.case().explain(3, "lrp")
    frame, theirs = result.to_frame().set_index("kind"), result.to_pyg()
    assert frame.loc["node", "id"].tolist() == result.nodes.tolist()
    edges = frame.loc["edge"]
    assert (
        edges[["source", "destination"]].T.to_numpy().tolist()
        == specimen.data.edge_index[:, edges["id"].tolist()].tolist()
    )
    close(frame.loc["feature"].groupby("id")["score"].sum().to_numpy().copy(), result.node_scores)
    assert torch.equal(theirs.node_mask[:, 0], on_nodes(result, 24))
    assert torch.equal(theirs.edge_mask, on_edges(result, 48))


def test_a_typed_result_is_numbered_within_each_type():
    specimen = zoo.specimen("HeteroConv")
    result = specimen.case().explain(specimen.index, "gradient_x_input")
    for kind in specimen.data.edge_types:
        assert torch.equal(specimen.data[kind].edge_index[:, result[kind].edges], result[kind].edge_index)
        assert torch.equal(result.to_pyg()[kind].edge_mask[result[kind].edges], result.edge_scores[kind])
    authors = result.to_frame().query("type == 'author' and kind == 'node'")
    assert authors["score"].tolist() == result["author"].node_scores.tolist()


def test_a_users_own_method(specimen, request):
    request.addfinalizer(lambda: METHODS.pop("degree"))

    @gg.register("degree", signed=False)
    def degree(field, settings):
        """How many of the field's edges enter each node."""
        return gg.Scores(node_scores=np.bincount(field.edge_index[1], minlength=len(field.nodes)))

    result = specimen.case().explain(3, "degree")
    assert result.node_scores[result.nodes == 3] == (specimen.data.edge_index[1] == 3).sum()
    assert METHODS["degree"].meaning.startswith("How many")


@pytest.fixture(scope="module")
def labelled():
    torch.manual_seed(0)
    data = zoo.random_graph(120, 400, undirected=True)
    data.train_mask, data.test_mask = torch.arange(120) < 80, torch.arange(120) >= 80
    data.y = (normalised_adjacency(data).matrix_power(2) @ data.x)[:, :3].argmax(1)
    model = zoo.Plain()
    model.second.bias.data -= model(data.x, data.edge_index).detach().mean(0)
    return gg.Case(model, data, "node_classification")


def test_the_linear_models_account_is_exact(labelled):
    data = labelled.data
    walks = normalised_adjacency(data).matrix_power(2).double()
    accounts = [labelled.linear_model(node, target=1) for node in (3, 90)]
    weights = [
        own.feature_scores / (walks[node, own.nodes, None] * data.x[own.nodes])
        for node, own in zip((3, 90), accounts, strict=True)
    ]
    # One weight for each feature, whatever the node; and the labels follow feature 1.
    close(torch.cat(weights), weights[0][:1].expand(sum(map(len, weights)), -1))
    close(accounts[1].output, (walks @ data.x.double())[90] @ weights[0][0] + accounts[0].bias)
    assert weights[0][0].argmax() == 1 and accounts[0].quality.score > 0.85


def test_the_trees_path_and_agreement(labelled):
    data, classes = labelled.data, labelled.predict_many(range(120)).argmax(1)
    neighbours = torch.zeros(120, 120).index_put(tuple(data.edge_index), torch.tensor(1.0))
    table = torch.cat([data.x, neighbours @ data.x / neighbours.sum(1, keepdim=True).clamp(min=1)], 1)
    paths = [labelled.decision_tree(node, depth=1) for node in range(80, 120)]
    stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=2).fit(table[:80], classes[:80])
    assert [path.prediction for path in paths] == stump.predict(table[80:]).tolist()
    assert paths[0].quality.agreement == stump.score(table[80:], classes[80:])
    [decision] = paths[0].decisions
    close(decision.value, table[80, decision.feature + zoo.FEATURES * (decision.place != "own")])
    close(decision.threshold, stump.tree_.threshold[0])
