import captum.attr
import pytest
import torch
import zoo
from oracles import adjacency, close, on_edges, on_nodes
from torch import nn
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv

import glassgraph as gg


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_cam_and_grad_cam_under_a_linear_head(pooling):
    specimen = zoo.specimen(f"{pooling} pooling")
    case, graph, head = specimen.case(), specimen.graph(), specimen.model.head
    for target in range(zoo.CLASSES):
        expected = specimen.model.body(graph).relu() @ head.weight[target]
        cam = case.explain(specimen.index, "cam", target=target)
        count = graph.num_nodes if pooling == "mean" else 1
        close(cam.node_scores, expected)
        close(cam.node_scores.sum() / count + head.bias[target].item(), cam.output)
        close(case.explain(specimen.index, "grad_cam", target=target).node_scores, expected.relu() / count)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("MLP head", "relu"),
        ("max pooling", "scatter_max"),
        ("attention pooling", "attention"),
        ("GCN", "node task"),
    ],
)
def test_cam_refuses_other_heads_by_name(name, found):
    specimen = zoo.specimen(name)
    with pytest.raises(gg.GlassgraphError, match=found):
        specimen.case().explain(specimen.index, "cam")


def test_grad_cam_of_a_node_uses_the_layer_before_and_only_nodes_that_reach_it():
    specimen = zoo.specimen("GCN")
    model, data, case = specimen.model, specimen.data, specimen.case()
    hidden = model.first(data.x, data.edge_index).relu()
    reaches = adjacency(data).fill_diagonal_(1)[3] > 0
    for target in range(zoo.CLASSES):
        [slope] = torch.autograd.grad(model.second(hidden, data.edge_index)[3, target], hidden)
        expected = (hidden @ slope[reaches].mean(0)).relu() * reaches
        close(on_nodes(case.explain(3, "grad_cam", target=target), 24), expected)
        close(
            on_nodes(case.explain(3, "grad_cam", target=target, weights="node"), 24), (hidden * slope).sum(1)
        )


def test_grad_cam_equals_captum():
    specimen = zoo.specimen("MLP head")
    model, graph = specimen.model, specimen.graph()
    states, layer = model.body(graph).relu().detach(), nn.Identity()
    peer = captum.attr.LayerGradCam(lambda maps: model.head(layer(maps).sum(2)), layer)
    for target in range(2):
        theirs = peer.attribute(states.t()[None].requires_grad_(), target=target, relu_attributions=True)
        close(
            specimen.case().explain(specimen.index, "grad_cam", target=target).node_scores, theirs.flatten()
        )


@pytest.mark.parametrize("kind", [GATConv, GATv2Conv, TransformerConv])
def test_attention_by_layer_and_head_is_what_the_layers_report(kind):
    torch.manual_seed(0)
    model, data = zoo.Plain(), zoo.random_graph(edges=70, undirected=True)
    model.first, model.second = kind(zoo.FEATURES, 2, heads=4), kind(8, 3, heads=2, concat=False)
    ours = gg.Case(model, data, "node_classification").explain(3, "attention")
    hidden, (_, first) = model.first(data.x, data.edge_index, return_attention_weights=True)
    _, (_, second) = model.second(hidden.relu(), data.edge_index, return_attention_weights=True)
    for layer, weights in enumerate((first, second)):
        expected = weights[ours.edges].t() * ours.reach[layer]
        close(ours.details["head_scores"][layer], expected)
        close(ours.layer_edge_scores[layer], expected.mean(0))
    close(ours.edge_scores, ours.layer_edge_scores.sum(0) / ours.reach.sum(0))


def test_hand_written_attention_sums_to_one_at_the_explained_node():
    specimen = zoo.specimen("hand-written attention")
    ours = specimen.case().explain(3, "attention")
    assert len(ours.reach) == 2
    close(on_edges(ours, 48, "layer_edge_scores")[1, specimen.data.edge_index[1] == 3].sum(), 1.0)


def test_activations_are_those_of_the_whole_graph():
    specimen = zoo.specimen("residual, one layer twice")
    model, data, case = specimen.model, specimen.data, specimen.case()
    states, maps = model.encode(data.x), case.activations(3)
    assert [found.layer for found in maps] == [1, 2]
    for found in maps:
        states = (model.layer(states, data.edge_index) + states).relu()
        close(found.values, states[found.nodes])
    close(case.weights()["encode.weight"], model.encode.weight)
