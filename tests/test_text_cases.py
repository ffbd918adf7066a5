"""The text cases' layers against their formulas, and their published figures from the shipped weights."""

import json
from collections import Counter

import pytest
import torch
from sklearn.metrics import f1_score
from test_graphs_conllu import PLAIN
from test_graphs_wikihop import RECORD, SAMPLES, sample, written
from torch_geometric.loader import DataLoader
from torch_geometric.nn import RGCNConv

import glassgraph as gg
from glassgraph import bundle, gallery
from glassgraph.graphs import sources
from glassgraph.graphs.mentions import from_wikihop
from glassgraph.graphs.propositions import ROLES, from_conllu, read_propositions
from glassgraph.graphs.questions import read_questions
from glassgraph.models.entity_gcn import GatedRelationalConv
from glassgraph.models.role_labeller import SyntacticConv
from glassgraph.models.tasks import run


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GLASSGRAPH_DATA", raising=False)
        patch.setenv("GLASSGRAPH_DOWNLOADS", str(tmp_path_factory.mktemp("nothing")))
        return {name: bundle.read(gallery.RECIPES[name].folder) for name in ("srl", "srl-lstm", "qa")}


def needs(name):
    if not sources.is_present(name):
        pytest.skip(f"{name} is not in GLASSGRAPH_DATA")


@torch.no_grad()
def classes(model, graphs):
    return torch.cat([run(model, batch).argmax(1) for batch in DataLoader(graphs, batch_size=100)])


@torch.no_grad()
def test_the_syntactic_layer_follows_its_formula():
    torch.manual_seed(0)
    graph, conv, states = from_conllu(PLAIN)[0], SyntacticConv(5, 100), torch.randn(4, 5)
    totals = [row[:-1] * row[-1].sigmoid() for row in conv.own(states)]
    for edge, (sender, receiver) in enumerate(graph.edge_index.T):
        weight = (conv.down, conv.up)[edge % 2].weight
        row = weight @ states[sender] + conv.bias.weight[graph.edge_type[edge]]
        totals[receiver] += row[:-1] * row[-1].sigmoid()
    torch.testing.assert_close(conv(states, graph.edge_index, graph.edge_type), torch.stack(totals).relu())


@torch.no_grad()
def test_the_entity_layer_is_a_gated_rgcn():
    torch.manual_seed(0)
    graph, conv, oracle = from_wikihop(written())[0], GatedRelationalConv(5, 4), RGCNConv(5, 5, 4)
    oracle.weight.copy_(torch.stack([relation.weight.T for relation in conv.relations]))
    oracle.root.copy_(conv.own.weight.T)
    oracle.bias.copy_(conv.own.bias)
    states = torch.randn(graph.num_nodes, 5)
    update = oracle(states, graph.edge_index, graph.edge_type)
    for kind, relation in enumerate(conv.relations):
        update[graph.edge_index[1, graph.edge_type == kind].unique()] += relation.bias
    expected = states.lerp(update.tanh(), conv.gate(torch.cat([states, update], 1)).sigmoid())
    torch.testing.assert_close(conv(states, graph.edge_index, graph.edge_type), expected)


@pytest.mark.real_data
def test_argument_f1_on_the_test_file(offline):
    needs("up-english-ewt")
    corpus = read_propositions(None)
    graphs = [corpus.data[position] for position in corpus.splits["test"]]
    gold = torch.cat([graph.y for graph in graphs])
    gold[gold == ROLES.index("Another role")] = len(ROLES)
    for name in ("srl", "srl-lstm"):
        found = classes(offline[name].model, graphs)
        score = f1_score(gold, found, labels=range(1, len(ROLES) + 1), average="micro")
        assert score >= 0.70
        assert score == pytest.approx(offline[name].card.metrics["test_f1"], abs=1e-3)


def test_generated_questions_are_answered_and_counting_mentions_does_not_help(offline):
    qa = offline["qa"]
    graphs = [qa.graphs.data[position] for position in qa.graphs.splits["test"]]
    assert (classes(qa.model, graphs) == torch.cat([graph.y for graph in graphs])).double().mean() >= 0.95
    counted = 0
    for graph in graphs:
        counts = Counter(graph.candidate[~graph.is_subject].tolist())
        leaders = [candidate for candidate, count in counts.items() if count == max(counts.values())]
        counted += (int(graph.y) in leaders) / len(leaders)
    assert counted <= sum(1 / len(graph.class_names) for graph in graphs)
    assert counted / len(graphs) == pytest.approx(qa.card.metrics["test_most_mentioned"])


@pytest.mark.real_data
def test_accuracy_on_real_questions_that_were_held_out(offline):
    needs("2wikimultihopqa")
    questions = read_questions(training=0)
    train, test = ([questions.data[i] for i in questions.splits[f"2wiki-{s}"]] for s in ("train", "test"))
    assert not {graph.name for graph in train} & {graph.name for graph in test}
    right = classes(offline["qa"].model, test) == torch.cat([graph.y for graph in test])
    assert right.double().mean() == pytest.approx(offline["qa"].card.metrics["2wiki-test_accuracy"], abs=5e-3)


@pytest.mark.real_data
def test_accuracy_on_wikihop_which_the_model_never_saw(offline):
    graphs = [graph for file in SAMPLES for graph in from_wikihop(sample(file))]
    with torch.no_grad():
        assert sum(int(run(offline["qa"].model, graph).argmax() == graph.y) for graph in graphs) == 10


@pytest.mark.parametrize("name", ["srl", "srl-lstm"])
def test_a_pasted_sentence_is_explained_with_no_data(offline, name):
    case = offline[name].to_case("cpu")
    assert case.splits == ["examples"]
    assert case.class_names[case.predict(case.default_index).argmax()] == "ARG0"
    pasted = case.with_data(from_conllu(PLAIN))
    explanation = pasted.explain((0, 0), "gradient_x_input")
    assert pasted.class_names[explanation.target] == "ARG0" and pasted.label((0, 0)) is None
    assert explanation.output == pytest.approx(run(case.model, pasted.data[0])[0].max().item(), abs=1e-4)


def test_a_pasted_record_is_explained(offline):
    pasted = (
        offline["qa"].to_case("cpu").with_data(from_wikihop(written(query="birthplace_province ada quill")))
    )
    assert pasted.explain(0, "lrp").target == pasted.label(0)
    assert pasted.probabilities(0)[3:].sum() < 1e-6


@pytest.mark.parametrize("name", ["srl", "srl-lstm", "qa"])
def test_every_method_that_applies_runs(offline, name):
    data = from_wikihop(written()) if name == "qa" else from_conllu(PLAIN)
    case = offline[name].to_case("cpu").with_data(data)
    index = case.default_index
    quick = {"gnn_explainer": {"epochs": 3}, "pg_explainer": {"epochs": 1}}
    # GraphMask's own tests cover these cases.
    methods = [m for m, obstacle in case.methods().items() if not obstacle and "graphmask" not in m]
    assert {"gradient_x_input", "occlusion", "integrated_gradients"} <= {*methods}
    for method in methods:
        explanation = case.explain(index, method, **quick.get(method, {}))
        assert explanation.output == pytest.approx(case.predict(index).max().item(), abs=1e-3), method


def test_the_recipe_trains_on_a_wikihop_file(tmp_path):
    crowded = RECORD | {"supports": ["Sudia " * 600]}
    (tmp_path / "train.json").write_text(json.dumps([RECORD] * 20 + [crowded]))
    metrics = gallery.retrain("qa", tmp_path / "mine", data=tmp_path / "train.json", gates=False)
    assert (metrics["test_accuracy"], metrics["left_out"]) == (1, 1)
    case = gg.load(tmp_path / "mine")
    assert case.graph(case.default_index).documents == RECORD["supports"]
    assert case.explain(case.default_index, "lrp").target == 0


def test_a_training_file_that_will_not_do(tmp_path):
    file = tmp_path / "test.json"
    file.write_text(json.dumps([RECORD, RECORD | {"answer": None}]))
    for name, out, message in [
        ("qa", tmp_path / "mine", "test.json, record 2: there is no `answer`"),
        ("qa", None, "a folder of its own"),
        ("cora", tmp_path / "mine", "takes no data file. These do: srl, srl-lstm, qa"),
    ]:
        with pytest.raises(gg.GlassgraphError, match=message):
            gallery.retrain(name, out, data=file)
