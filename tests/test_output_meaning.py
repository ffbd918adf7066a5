"""A shown probability is the model's own, however the model makes it."""

import pytest
import torch
import torch_geometric.nn as gnn
from plain_oracles import Net, alone, ring, same, spread
from torch import nn
from torch_geometric.data import Data, HeteroData

import glassgraph as gg

SHARES = torch.tensor([0.25, 0.75])
# Each head takes four numbers a node. With it go the kind of task, and whether it gives logarithms.
HEADS = {
    "slice of a softmax": (lambda z: z[:, :2].softmax(1)[:, 1], "binary", False),
    "slice of a log-softmax": (lambda z: z.log_softmax(1)[:, 2:3], "binary", True),
    "hand-written sigmoid": (lambda z: 1 / (1 + (-z[:, 0]).exp()), "binary", False),
    "shifted tanh": (lambda z: (z[:, :1].tanh() + 1) / 2, "binary", False),
    "mean of sigmoids": (lambda z: z.sigmoid().mean(1), "binary", False),
    "weighted mean of sigmoids": (lambda z: z[:, :2].sigmoid() @ SHARES, "binary", False),
    "both classes": (
        lambda z: torch.cat([1 - z[:, :1].sigmoid(), z[:, :1].sigmoid()], 1),
        "multiclass",
        False,
    ),
    "mean of softmaxes": (lambda z: (z[:, :2].softmax(1) + z[:, 2:].softmax(1)) / 2, "multiclass", False),
    "log of a mean": (lambda z: z.view(-1, 2, 2).softmax(2).mean(1).log(), "multiclass", True),
    "hand-written softmax": (lambda z: z.exp() / z.exp().sum(1, keepdim=True), "multiclass", False),
    "evidence": (lambda z: (z.square() + 1) / (z.square() + 1).sum(1, keepdim=True), "multiclass", False),
    "two largest sigmoids": (lambda z: z.sigmoid().topk(2).values.mean(1), "binary", False),
    "logsumexp": (lambda z: z - z.logsumexp(1, keepdim=True), "multiclass", True),
    "transposed softmax": (lambda z: z.t().softmax(0).t(), "multiclass", False),
    "sigmoids": (lambda z: z.sigmoid(), "multilabel", False),
    "clamped sigmoids": (lambda z: z.sigmoid().clamp(0.3, 0.7), "multilabel", False),
}


def headed(head):
    torch.manual_seed(0)
    return Net(lambda m, d: head(m.conv(d.x, d.edge_index)), conv=gnn.GCNConv(3, 4)), ring()


@pytest.mark.parametrize("name", HEADS)
def test_probabilities_are_the_models_own(name):
    head, kind, is_log = HEADS[name]
    model, data = headed(head)
    case, own = gg.Case(model, data, "node_classification"), model(data).reshape(7, -1)
    assert case.task.kind == kind
    for node in range(7):
        same(case.probabilities(node)[-own.size(1) :], own[node].exp() if is_log else own[node])
    relevance = case.explain(2, "lrp")
    same(relevance.node_scores.sum() + relevance.absorbed, relevance.output)
    # The model is linear below its head, so relevance is gradient × input.
    same(relevance.node_scores, case.explain(2, "gradient_x_input").node_scores, 1e-4)


def test_an_ensemble_is_explained_by_the_log_odds_of_its_mean():
    model, data = headed(HEADS["mean of sigmoids"][0])
    x = data.x.clone().requires_grad_()
    log_odds = model(Data(x=x, edge_index=data.edge_index))[2].logit()
    case = gg.Case(model, data, "node_classification")
    same(spread(case.explain(2, "lrp", target=1), 7), (torch.autograd.grad(log_odds, x)[0] * x).sum(1))
    rest = data.subgraph(torch.arange(7) != 3)
    deleted = case.explain(2, "occlusion", target=1, removal="delete")
    same(spread(deleted, 7)[3], log_odds - model(rest)[2].logit())


def test_a_sure_model_keeps_its_relevance():
    model, data = headed(lambda z: (z[:, :2] + torch.tensor([0, 22.0])).softmax(1)[:, 1])
    plain, _ = headed(lambda z: z[:, 1] - z[:, 0] + 22)
    assert float(model(data)[2].detach()) == 1
    ours, theirs = (gg.Case(m, data, "node_classification").explain(2, "lrp") for m in (model, plain))
    same(ours.node_scores, theirs.node_scores, 1e-3)


@pytest.mark.parametrize(
    "head",
    [
        lambda z: z.sigmoid().sum(1),
        lambda z: 100 * z[:, 0].sigmoid(),
        lambda z: z.softmax(0),
        lambda z: (torch.cosine_similarity(z[:, :2], z[:, 2:]) + 1) / 2,
        lambda z: torch.from_numpy(z[:, 0].sigmoid().detach().numpy() ** 2),
    ],
)
def test_an_output_that_could_be_either_is_refused_by_name(head):
    model, data = headed(head)
    with pytest.raises(gg.GlassgraphError, match="return_type"):
        gg.Case(model, data, "node_classification")
    same(
        gg.Case(model, data, "node_classification", return_type="raw").predict(1), model(data)[1].reshape(-1)
    )


def test_return_type_is_believed_unless_the_outputs_contradict_it():
    model, data = headed(lambda z: torch.from_numpy(z[:, 0].sigmoid().detach().numpy() ** 2))
    same(gg.Case(model, data, "node_classification", return_type="probs").probabilities(1)[1], model(data)[1])
    with pytest.raises(gg.GlassgraphError, match="no probabilities"):
        gg.Case(*headed(lambda z: z), "node_classification", return_type="probs")


@pytest.mark.parametrize(
    ("rows", "kind"),
    [([[1, 1, 0, 0]], "multilabel"), ([[1, 0, torch.nan, 0]], "multilabel"), ([[0, 1, 0, 0]], "multiclass")],
)
def test_the_labels_tell_several_labels_from_one_class(rows, kind):
    model, data = headed(lambda z: z)
    data.y = torch.tensor(rows, dtype=torch.float).repeat(7, 1)
    case, logits = gg.Case(model, data, "node_classification"), model(data)[0]
    assert case.task.kind == kind
    same(case.probabilities(0), logits.sigmoid() if kind == "multilabel" else logits.softmax(0))


def test_sigmoids_with_one_class_a_node_keep_their_class_and_their_probabilities():
    model, data = headed(torch.sigmoid)
    data.y = torch.arange(7) % 4
    case = gg.Case(model, data, "node_classification")
    assert case.label(6) == 2
    same(case.probabilities(6), model(data)[6])


def test_a_prediction_that_is_not_a_number_is_an_error():
    case = gg.Case(*headed(lambda z: (z - 100).sqrt()), "node_regression")
    with pytest.raises(gg.GlassgraphError, match="nan"):
        case.predict(0)


def on_edges(model, data):
    h, (source, destination) = model.conv(data.x, data.edge_index).tanh(), data.edge_index
    return model.head(torch.cat([h[source] * h[destination], data.edge_attr], 1))


def payments(nodes=6):
    ends = torch.tensor([[0, 0, 1, 2, 3, 4], [1, 1, 2, 3, 4, 0]])
    return Data(x=torch.randn(nodes, 3), edge_index=ends, edge_attr=torch.randn(6, 2), y=torch.arange(6) % 2)


def test_parallel_edges_have_their_own_predictions_and_scores():
    torch.manual_seed(0)
    model, data = Net(on_edges, conv=gnn.GCNConv(3, 4), head=nn.Linear(6, 2)), payments()
    case = gg.Case(model, data, "edge_classification")
    same(case.predict_many(case.indices()), model(data))
    assert [case.label(edge) for edge in range(2)] == [0, 1]
    found = case.explain(1, "gradient_x_input", target=0)
    expected = torch.zeros(6, 2).index_copy(
        0, torch.tensor([1]), model.head.weight[:1, 4:] * data.edge_attr[1]
    )
    same(found.edge_feature_scores, expected[found.edges])
    deleted = case.explain(1, "occlusion", over="edges", removal="delete", paired=False, target=0)
    rest = data.edge_subgraph(torch.arange(6) != 0)
    same(spread(deleted, 6, "edge_scores")[0], model(data)[1, 0] - model(rest)[0, 0])
    edited, index = gg.what_if(case, 3, ["cut:0,1"])
    same(edited.predict(index), model(data.edge_subgraph(torch.arange(6) > 1))[1])


def test_edges_of_many_graphs():
    torch.manual_seed(0)
    model, graphs = (
        Net(on_edges, conv=gnn.GCNConv(3, 4), head=nn.Linear(6, 1)),
        [payments(n) for n in (5, 8, 6)],
    )
    case = gg.Case(model, graphs, "edge_regression")
    same(case.predict_many(case.indices()), torch.cat([alone(model, graph) for graph in graphs]))
    assert case.explain((2, 3), "lrp").focus == (2, 3)


def test_edges_of_one_type():
    torch.manual_seed(0)
    data, buys = HeteroData(), ("user", "buys", "item")
    data["user"].x, data["item"].x = torch.randn(3, 2), torch.randn(4, 2)
    data["user", "knows", "user"].edge_index = torch.tensor([[0, 1], [1, 2]])
    data[buys].update({"edge_index": torch.tensor([[0, 1, 2], [3, 3, 0]]), "edge_label": torch.arange(3.0)})
    model = Net(lambda _, d: (d["user"].x[d[buys].edge_index[0]] * d["item"].x[d[buys].edge_index[1]]).sum(1))
    case = gg.Case(model, data, "edge_regression")
    same(case.predict((buys, 2))[0], model(data)[2])
    assert case.label((buys, 2)) == 2


def on_links(model, data):
    h, (source, destination) = model.conv(data.x, data.edge_index), data.edge_label_index
    relation = model.relation(data.relation) if "relation" in data else 1
    return (h[source] * relation * h[destination]).sum(1)


def test_a_links_attributes_follow_it():
    torch.manual_seed(0)
    model = Net(on_links, conv=gnn.GCNConv(3, 4), relation=nn.Embedding(3, 4))
    data = ring(edge_label_index=torch.tensor([[0, 1, 0], [2, 4, 2]]), relation=torch.tensor([0, 1, 2]))
    case = gg.Case(model, data, "link_regression")
    assert case.indices() == [(0, 2, 0), (1, 4), (0, 2, 1)]
    same(case.predict_many(case.indices())[:, 0], model(data))
    rest = Data(x=data.x[:6], edge_index=data.subgraph(torch.arange(6)).edge_index)
    rest.update({"edge_label_index": data.edge_label_index, "relation": data.relation})
    same(spread(case.explain((0, 2, 1), "occlusion", removal="delete"), 7)[6], (model(data) - model(rest))[2])
    for index, words in (((0, 2), "listed 2 times"), ((0, 5), "has no `relation`")):
        with pytest.raises(gg.GlassgraphError, match=words):
            case.predict(index)


def test_links_of_many_graphs():
    torch.manual_seed(0)
    model = Net(on_links, conv=gnn.GCNConv(3, 4))
    graphs = [ring(nodes, edge_label_index=torch.tensor([[0, 1], [2, nodes - 1]])) for nodes in (7, 9)]
    case = gg.Case(model, graphs, "link_classification")
    same(case.predict_many(case.indices())[:, 0], torch.cat([alone(model, graph) for graph in graphs]))
    unlisted = graphs[1].clone().update({"edge_label_index": torch.tensor([[3], [8]])})
    same(case.predict((1, 3, 8)), alone(model, unlisted))


@pytest.mark.parametrize("lead", [10.0, 28.0, 45.0, -45.0])
def test_a_sure_ensemble_is_explained_as_its_logits_say(lead):
    model, data = headed(lambda z: (z + lead).sigmoid().mean(1))
    case = gg.Case(model, data, "node_classification")

    def log_odds(graph):
        z = model.conv(graph.x, graph.edge_index)[2].double() + lead
        return (z.sigmoid().mean().log() - (-z).sigmoid().mean().log()).float()

    x = data.x.clone().requires_grad_()
    slope = torch.autograd.grad(log_odds(Data(x=x, edge_index=data.edge_index)), x)[0]
    same(case.predict(2)[0], log_odds(data))
    same(spread(case.explain(2, "lrp", target=1), 7), (slope * x).sum(1), 1e-4)
    fall = log_odds(data) - log_odds(data.subgraph(torch.arange(7) != 3))
    same(spread(case.explain(2, "occlusion", target=1, removal="delete"), 7)[3], fall, 1e-4)


def test_coarse_probabilities_that_nearly_add_up_to_one_are_still_independent():
    model = Net(lambda _, d: 1 / (1 + (-d.x).exp()))
    data = Data(x=torch.tensor([[0.58, 0.2, 0.27]]).logit().repeat(2, 1).bfloat16())
    case = gg.Case(model, data, "node_classification")
    same(case.probabilities(0), model(data)[0].float(), 5e-3)
    assert case.task.kind == "multilabel"
