import itertools

import pytest
import torch
import torch_geometric.nn as gnn
import zoo
from oracles import (
    adjacency,
    close,
    dense_layers,
    dense_lrp,
    input_gradient,
    normalised_adjacency,
    on_nodes,
    shares,
)
from torch import nn
from torch_geometric.data import Data

import glassgraph as gg
from glassgraph.evaluation import contribution_ratios

NODE = 3
RULES = [
    {"rule": "epsilon", "epsilon": 0.0},
    {"rule": "epsilon", "epsilon": 0.1},
    {"rule": "gamma", "gamma": 0.25, "epsilon": 0.0},
    {"rule": "gamma", "gamma": 3.0, "epsilon": 0.0},
    {"rule": "alpha_beta", "alpha": 1.0},
    {"rule": "alpha_beta", "alpha": 2.0},
]


def setup(layer="GCN", features=zoo.FEATURES, biases=True, unsigned=False):
    torch.manual_seed(2)
    data = zoo.random_graph(edges=70, undirected=True, features=features)
    data.x = data.x.double() * (torch.rand_like(data.x) < (0.1 if features > zoo.FEATURES else 1))
    data.x = data.x.abs() if unsigned else data.x
    model = zoo.Plain(layer, features=features).double()
    if not biases:
        model.first.bias = model.second.bias = None
    return zoo.Specimen(model, data, zoo.plain)


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("features", [zoo.FEATURES, 60], ids=["dense", "sparse"])
@pytest.mark.parametrize("layer", ["GCN", "SAGE mean"])
def test_each_rule_equals_its_dense_formula(layer, features, rule):
    specimen = setup(layer, features)
    case = specimen.case()
    for target in range(zoo.CLASSES):
        ours = case.explain(NODE, "lrp", target=target, **rule)
        inputs, flows = dense_lrp(specimen.model, specimen.data, NODE, target, **rule)
        close(on_nodes(ours, 24, "feature_scores"), inputs, 1e-7)
        source, destination = ours.edge_index
        close(ours.layer_edge_scores, torch.stack([flow[destination, source] for flow in flows]), 1e-7)
        close(on_nodes(ours, 24, "self_scores"), sum(flow.diag() for flow in flows), 1e-7)


@pytest.mark.parametrize(
    "name", ["GCN", "SAGE max", "GIN", "GINE", "RGCN", "MetaLayer", "batch norm", "max pooling"]
)
def test_lrp_0_is_gradient_x_input(name):
    specimen = zoo.specimen(name)
    ours = specimen.case().explain(specimen.index, "lrp", target=1, epsilon=0)
    x = specimen.graph().x
    close(on_nodes(ours, len(x), "feature_scores"), x * input_gradient(specimen, 1))


def test_the_bias_term_is_each_bias_times_its_gradient():
    specimen = setup()
    biases = [specimen.model.first.bias, specimen.model.second.bias]
    gradients = torch.autograd.grad(specimen.logits()[1], biases)
    ours = specimen.case().explain(NODE, "lrp", target=1, epsilon=0)
    close(ours.absorbed, sum(b @ g for b, g in zip(biases, gradients, strict=True)))
    assert ours.ledger["stabiliser"] == 0


def test_without_biases_every_layer_carries_the_output():
    ours = setup(biases=False).case().explain(NODE, "lrp", epsilon=0)
    close(ours.node_scores.sum(), ours.output, 1e-9)
    close(ours.edge_scores.sum() + ours.self_scores.sum(), 2 * ours.output, 1e-9)


def test_the_stabiliser_takes_what_it_should():
    specimen = setup(biases=False)
    ours = specimen.case().explain(NODE, "lrp", target=0, epsilon=0.5)
    kept = dense_lrp(specimen.model, specimen.data, NODE, 0, rule="epsilon", epsilon=0.5)[0].sum()
    close(ours.ledger["stabiliser"], ours.output - kept, 1e-9)


def test_limits_of_gamma():
    specimen = setup()
    specimen.model.second.bias.data += 1
    case = specimen.case()
    close(case.explain(NODE, "lrp", rule="gamma", gamma=0).node_scores, case.explain(NODE, "lrp").node_scores)
    positive = case.explain(NODE, "lrp", rule="alpha_beta")
    close(case.explain(NODE, "lrp", rule="gamma", gamma=1e7).node_scores, positive.node_scores)
    assert positive.output > 0 and (positive.feature_scores >= 0).all()


@pytest.mark.parametrize("layer", ["GAT", "GATv2"])
def test_attention_is_held_constant(layer):
    specimen = zoo.specimen(layer)
    ours = specimen.case().explain(NODE, "lrp", target=1)
    for conv in (specimen.model.first, specimen.model.second):
        conv.register_edge_update_forward_hook(lambda conv, inputs, alpha: alpha.detach())
    close(on_nodes(ours, 24, "feature_scores"), specimen.data.x * input_gradient(specimen, 1))


@pytest.mark.parametrize(
    ("name", "frozen"),
    [
        ("tanh", lambda z: z * (z.tanh() / z).detach()),
        ("sigmoid", lambda z: z * (z.sigmoid() / z).detach()),
        (
            "layer norm",
            lambda z: ((z - z.mean(1, True)) / (z.var(1, False, True) + 1e-5).sqrt().detach()).relu(),
        ),
    ],
)
def test_activations_pass_relevance_on_and_norms_hold_their_divisor(name, frozen):
    specimen = zoo.specimen(name)
    if name == "layer norm":
        nn.init.zeros_(specimen.model.between[0].bias)
    ours = specimen.case().explain(NODE, "lrp", target=1)
    del specimen.model.between
    specimen.model.between = frozen
    close(on_nodes(ours, 24, "feature_scores"), specimen.data.x * input_gradient(specimen, 1))


def test_a_dot_product_gives_each_end_half():
    specimen = zoo.specimen("link classification")
    ours = specimen.case().explain(specimen.index, "lrp", target=1)
    close(on_nodes(ours, 24, "feature_scores"), specimen.data.x * input_gradient(specimen, 0) / 2)


class Strongest(nn.Module):
    def __init__(self, pooled):
        super().__init__()
        self.conv, self.pooled = gnn.SimpleConv("max"), pooled

    def forward(self, x, edge_index):
        return 2 * (x.max(0, keepdim=True)[0] if self.pooled else self.conv(x, edge_index))


@pytest.mark.parametrize("pooled", [False, True], ids=["scatter", "max"])
@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        ([1.0, 0.95, 0.5], {}, [1, 0, 0]),
        ([1.0, 1.0, 0.5], {}, [1, 1, 0]),
        ([1.0, 0.95, -0.5], {"pooling": "lp"}, [1, 0.95**8, 0.5**8]),
        ([1.0, 0.95, 0.5], {"pooling": "lp", "p": 2}, [1, 0.95**2, 0.25]),
        ([1.0, 0.95, 0.5], {"pooling": "search"}, [1, 0.95, 0]),
        ([1.0, 0.95, 0.5], {"pooling": "search", "tolerance": 0.6}, [1, 0.95, 0.5]),
        ([1.0, 0.95, 0.5], {"pooling": "search", "tolerance": 0.01}, [1, 0, 0]),
    ],
)
def test_max_pooling_rules(pooled, values, settings, expected):
    data = Data(x=torch.tensor([0.0, *values])[:, None], edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]))
    case = gg.Case(Strongest(pooled), data, "graph_regression" if pooled else "node_regression")
    expected = torch.tensor([0.0, *expected])
    close(on_nodes(case.explain(0, "lrp", **settings), 4), 2 * expected / expected.sum())


def test_gcn_lrp_is_the_two_step_formula():
    specimen = setup(biases=False, unsigned=True)
    a, x = normalised_adjacency(specimen.data), specimen.data.x
    weights = [layer.lin.weight.detach().t() for layer in (specimen.model.first, specimen.model.second)]
    states = [x, (a @ x @ weights[0]).relu()]
    relevance = torch.zeros(24, zoo.CLASSES).double()
    relevance[NODE, 2] = (a @ states[1] @ weights[1])[NODE, 2]
    for h, w in zip(states[::-1], weights[::-1], strict=True):
        m = a @ h
        inside = m * ((relevance / (m @ w)).nan_to_num() @ w.t())
        relevance = h * (a.t() @ (inside / m).nan_to_num())
    ours = specimen.case().explain(NODE, "gcn_lrp", target=2)
    close(on_nodes(ours, 24, "feature_scores"), relevance)
    close(on_nodes(ours, 24), relevance.abs().sum(1))


def test_with_identical_features_contribution_ratios_are_the_walk_weights():
    specimen = setup(biases=False)
    specimen.data.x = specimen.data.x[:1].repeat(24, 1)
    ours = specimen.case().explain(NODE, "gcn_lrp")
    row = normalised_adjacency(specimen.data).matrix_power(2)[NODE]
    close(contribution_ratios(ours), (row / row.sum())[ours.nodes])


def test_structure_is_the_row_of_the_normalised_adjacency():
    specimen = setup()
    ours, a = specimen.case().explain(NODE, "structure"), normalised_adjacency(specimen.data).requires_grad_()
    close(on_nodes(ours, 24), (a @ a)[NODE])
    flow = a * torch.autograd.grad((a @ a)[NODE].sum(), a)[0]
    close(ours.edge_scores, flow[ours.edge_index[1], ours.edge_index[0]])


def dense_excitation(specimen, target, sign=1):
    layers = dense_layers(specimen.model, specimen.data)
    probability = torch.zeros_like(layers[1][2])
    probability[NODE, target] = 1
    found = []
    for (terms, _, _), flip in zip(layers[::-1], (sign, 1), strict=True):
        positive = (flip * terms).clamp(min=0)
        probability = (
            (positive / positive.sum((2, 3), True)).nan_to_num() * probability[:, :, None, None]
        ).sum((0, 1))
        found.append(probability)
    return found


def test_excitation_backprop_equals_its_dense_formula():
    specimen = setup(unsigned=True)
    ours = specimen.case().explain(NODE, "excitation_backprop", target=1)
    close(on_nodes(ours, 24, "feature_scores"), dense_excitation(specimen, 1)[1])
    close(ours.node_scores.sum(), 1.0)


def test_excitation_backprop_stops_before_signed_inputs():
    specimen = setup()
    ours = specimen.case().explain(NODE, "excitation_backprop", target=1)
    close(on_nodes(ours, 24), dense_excitation(specimen, 1)[0].sum(1))
    assert ours.feature_scores is None


def test_contrastive_excitation_backprop():
    specimen = setup(unsigned=True)
    excess = (dense_excitation(specimen, 1)[1] - dense_excitation(specimen, 1, -1)[1]).sum(1).clamp(min=0)
    close(
        on_nodes(specimen.case().explain(NODE, "contrastive_excitation_backprop", target=1), 24),
        excess / excess.sum(),
    )


def enumerate_walks(specimen, target):
    """Every walk's relevance, as [first, second] of the walks that end at the explained node."""
    (first, first_bias, _), (second, second_bias, out) = dense_layers(specimen.model, specimen.data)
    upper = shares(second, second_bias, "gamma", gamma=0.0)[NODE, target].view(24, -1, zoo.HIDDEN).sum(1)
    return torch.einsum(
        "vkuj,vk->uv", shares(first, first_bias, "gamma", gamma=3.0), upper * out[NODE, target]
    )


@pytest.mark.parametrize("layer", ["GCN", "SAGE mean"])
def test_walks_equal_enumeration(layer):
    specimen = setup(layer)
    expected = enumerate_walks(specimen, 1)
    ours = specimen.case().explain(NODE, "walks", target=1, top=10_000)
    found = torch.zeros_like(expected)
    for (first, second, last), relevance in ours.details["walks"]:
        assert last == NODE
        found[first, second] = relevance
    close(found, expected, 1e-6)
    close(on_nodes(ours, 24), expected.sum(1), 1e-6)
    assert ours.details["exact"]

    top = [
        relevance for _, relevance in specimen.case().explain(NODE, "walks", target=1, top=3).details["walks"]
    ]
    ranked = expected.flatten().sort(descending=True).values
    close(top, torch.cat([ranked[ranked > 0][:3], ranked[ranked < 0][-3:]]), 1e-6)
    assert not specimen.case().explain(NODE, "walks", beam=2).details["exact"]


def test_subgraph_relevance_is_the_sum_of_the_walks_inside():
    specimen = setup()
    case, expected = specimen.case(), enumerate_walks(specimen, 1)
    neighbours = adjacency(specimen.data)[NODE].nonzero()[:, 0].tolist()
    for nodes in ([NODE], [NODE, *neighbours[:2]], list(range(24))):
        ours = case.explain(NODE, "walks", target=1, subgraph=nodes)
        close(ours.details["subgraph_relevance"], expected[nodes][:, nodes].sum(), 1e-6)
    assert case.explain(NODE, "walks", subgraph=neighbours).details["subgraph_relevance"] == 0


@pytest.mark.parametrize(
    "name", ["GIN", "GAT", "MetaLayer", "jumping knowledge cat", "sum pooling", "AttentiveFP"]
)
def test_walks_split_each_nodes_relevance_and_follow_edges(name):
    specimen = zoo.specimen(name)
    ours = specimen.case().explain(specimen.index, "walks", top=100_000, beam=100_000)
    graph = specimen.graph()
    totals, expected = torch.zeros(graph.num_nodes), on_nodes(ours, graph.num_nodes)
    if ours.edge_feature_scores is not None:
        expected = expected.index_add(0, ours.edge_index[0], ours.edge_feature_scores.sum(1))
    edges = set(map(tuple, graph.edge_index.t().tolist()))
    for walk, relevance in ours.details["walks"]:
        totals[walk[0]] += relevance
        assert all(a == b or (a, b) in edges for a, b in itertools.pairwise(walk))
    close(totals, expected)
