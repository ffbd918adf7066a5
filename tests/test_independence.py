"""Graphs and edited copies run together only where that gives each the answer that it gets alone."""

import copy

import pytest
import torch
import torch_geometric.nn as gnn
from plain_oracles import Net, alone, ring, same, spread, without_node, without_pair
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import degree, scatter, to_dense_batch, to_torch_csr_tensor

import glassgraph as gg
from glassgraph.engine.deletion import Deleter


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def degrees(d):
    return degree(d.edge_index[1], len(d.x))[:, None]


def second_degrees(d):
    return scatter(degrees(d)[d.edge_index[0]], d.edge_index[1], 0, len(d.x))


# Each scales the node states by something that a batch or a region would get wrong.
SCALES = {
    "largest degree": lambda d: degrees(d).max(),
    "largest degree as a number": lambda d: degrees(d).max().item(),
    "any hub": lambda d: 2.0 if (degrees(d) > 4).any() else 1.0,
    "node count": lambda d: len(d.x),
    "edges a node": lambda d: d.edge_index.size(1) / len(d.x),
    "node numbers": lambda d: torch.arange(len(d.x))[:, None].float(),
    "small graphs": lambda d: 2.0 if len(d.x) < 7 else 1.0,
    "one size": lambda d: 2.0 if len(d.x) in (8, 13) else 1.0,
    "degrees in NumPy": lambda d: float(degrees(d).numpy().std()),
    "second degrees": second_degrees,
}


def graphs():
    hub = ring(9, chords=((0, 2), (0, 4), (0, 6), (0, 7)))
    return [ring(7), ring(8), ring(7), hub, ring(6), *(ring(7) for _ in range(40))]


@pytest.mark.parametrize("name", [*SCALES, "padding", "equal sizes"])
def test_no_graph_of_a_data_set_changes_anothers_prediction(name):
    def forward(m, d):
        h = m.conv(d.x, d.edge_index).tanh()
        if name == "padding":
            return to_dense_batch(h, d.batch)[0].mean(1)
        if name == "equal sizes":
            return h.view(d.num_graphs, -1, 1).mean(1)
        return gnn.global_add_pool(h * SCALES[name](d), d.batch)

    model, data = (
        Net(forward, conv=gnn.GCNConv(3, 1)),
        graphs()[:2] * 2 + [ring(7), ring(5, ())] if name == "equal sizes" else graphs()[:6],
    )
    case = gg.Case(model, data, "graph_regression")
    same(case.predict_many(range(6)), torch.cat([alone(model, graph) for graph in data]))
    rests = [alone(model, without_node(data[0], node))[0] for node in range(7)]
    same(
        case.explain(0, "occlusion", removal="delete").node_scores,
        alone(model, data[0])[0] - torch.cat(rests),
        1e-4,
    )


@pytest.mark.parametrize("name", SCALES)
def test_deleting_is_deleting_from_the_whole_graph(name):
    model = Net(lambda m, d: m.conv(d.x * SCALES[name](d), d.edge_index), conv=gnn.GCNConv(3, 1))
    data = ring(14, chords=((0, 2), (0, 4), (0, 12), (7, 9), (7, 5)))
    case, whole = gg.Case(model, data, "node_regression"), model(data)[0, 0]
    expected = torch.stack([whole - model(without_node(data, node))[0, 0] for node in range(1, 14)])
    same(spread(case.explain(0, "occlusion", removal="delete"), 14)[1:], expected, 1e-4)
    cuts = torch.stack([whole - model(without_pair(data, *pair))[0, 0] for pair in data.edge_index.t()])
    found = case.explain(0, "occlusion", over="edges", removal="delete")
    same(found.edge_scores, cuts[found.edges], 1e-4)
    listed = {frozenset(pair) for pair in found.edge_index.t().tolist()}
    assert all(frozenset(pair) in listed for pair in data.edge_index.t()[cuts.abs() > 1e-5].tolist())


@pytest.mark.parametrize("layer", [gnn.GCNConv, gnn.SAGEConv, gnn.GATConv, gnn.TransformerConv])
def test_stock_layers_are_proven(layer):
    pooled = Net(lambda m, d: gnn.global_mean_pool(m.conv(d.x, d.edge_index), d.batch), conv=layer(3, 2))
    assert gg.Case(pooled, graphs(), "graph_regression").field(0).graph.num_graphs == 45
    data = ring(30)
    for edges in (data.edge_index, to_torch_csr_tensor(data.edge_index))[
        : 1 + (layer in (gnn.GCNConv, gnn.SAGEConv))
    ]:
        name = "edge_index" if edges is data.edge_index else "adj_t"
        model = Net(lambda m, d, name=name: m.conv(d.x, d[name]), conv=layer(3, 2))
        assert (
            len(Deleter(gg.Case(model, Data(x=data.x, **{name: edges}), "node_regression").field(15)).nodes)
            == 5
        )


@pytest.mark.parametrize("shift", [0, 1])
def test_blocks_of_rows_by_relation_are_proven_and_other_arithmetic_on_sizes_is_not(shift):
    def forward(m, d):
        source, destination = d.edge_index
        offers = torch.cat([d.x, d.x.tanh()])[d.relation * (len(d.x) - shift) + source]
        return gnn.global_add_pool(scatter(offers, destination, 0, len(d.x)), d.batch)

    data = [graph.update({"relation": torch.arange(graph.num_edges) % 2}) for graph in graphs()[:5]]
    case = gg.Case(Net(forward), data, "graph_regression")
    same(case.predict_many(range(5)), torch.cat([alone(Net(forward), graph) for graph in data]))
    assert case.field(0).graph.num_graphs == (1 if shift else 5)


def test_a_cache_of_the_models_own_is_fresh_for_each_edit():
    def forward(m, d):
        if m.degrees is None:
            m.degrees = degrees(d) + 1
        return m.conv(d.x, d.edge_index) / m.degrees

    model, data = Net(forward, conv=gnn.GraphConv(3, 1), degrees=None), ring()
    found = gg.Case(model, data, "node_regression").explain(0, "occlusion", over="edges", removal="delete")
    before, after = (copy.deepcopy(model)(graph)[0, 0] for graph in (data, without_pair(data, 0, 1)))
    same(found.edge_scores[0], before - after)


@pytest.mark.parametrize("held", ["edges", "matrix", "closure"])
def test_a_model_that_holds_its_graph_is_masked_and_never_edited(held):
    data = ring()
    matrix = torch.zeros(7, 7).index_put(tuple(data.edge_index), torch.tensor(1.0))
    forwards = {
        "edges": lambda m, d: m.conv(d.x, m.edges),
        "matrix": lambda m, d: m.matrix @ m.conv.lin_rel(d.x),
        "closure": lambda m, d: m.conv(d.x, data.edge_index),
    }
    model = Net(forwards[held], conv=gnn.GraphConv(3, 1, bias=False), edges=data.edge_index, matrix=matrix)
    case = gg.Case(model, data, "node_regression")
    same(
        case.explain(0, "occlusion", over="edges", paired=False).edge_scores,
        model.conv.lin_rel(data.x[[1, 3, 6]])[:, 0],
    )
    for edit in (
        lambda: case.explain(0, "occlusion", removal="delete"),
        lambda: gg.what_if(case, 0, ["cut:0,1"]),
    ):
        with pytest.raises(gg.GlassgraphError, match="holds a graph"):
            edit()


def test_a_node_with_a_row_in_the_model_keeps_its_place():
    def forward(m, d):
        source, destination = d.edge_label_index
        h = m.conv(d.x, d.edge_index)[:, 0]
        return h[source] * h[destination] + m.offsets[destination]

    model = Net(forward, conv=gnn.GraphConv(3, 1), offsets=nn.Parameter(torch.randn(7)))
    data = ring(edge_label_index=torch.tensor([[2], [6]]))
    case, rest = gg.Case(model, data, "link_regression"), data.clone()
    rest.edge_index = data.edge_index[:, (data.edge_index != 1).all(0)]
    same(spread(case.explain((2, 6), "occlusion", removal="delete"), 7)[1], (model(data) - model(rest))[0])


def test_attributes_that_name_nodes_or_edges_are_renumbered():
    def forward(m, d):
        source, _ = d.edge_index
        on_edges = d.x[source] - d.x[source][d.twin].tanh()
        far = m.conv(d.x, d.far_index, d.far_weight)
        return (on_edges.square().sum() + far.tanh().sum() * d.gain + d.x[d.root].sum()).view(1)

    def graph(x, pairs, far, weights, root):
        ends = torch.tensor([end for pair in pairs for end in (pair, pair[::-1])]).t()
        more = {
            "far_index": torch.tensor(far),
            "far_weight": torch.tensor(weights),
            "root": torch.tensor([root]),
        }
        return Data(x=x, edge_index=ends, twin=torch.arange(ends.size(1)) ^ 1, gain=3, **more)

    x, model = torch.randn(5, 3), Net(forward, conv=gnn.GraphConv(3, 2))
    data = graph(x, [(0, 1), (1, 2), (2, 3), (3, 4)], [[0, 1, 4], [3, 4, 2]], [0.5, 2.0, 3.0], 4)
    rest = graph(x[[0, 2, 3, 4]], [(1, 2), (2, 3)], [[0, 3], [2, 1]], [0.5, 3.0], 3)
    case = gg.Case(model, [data], "graph_regression")
    same(
        case.explain(0, "occlusion", removal="delete").node_scores[1:2],
        alone(model, data) - alone(model, rest),
    )
    edited, index = gg.what_if(case, 0, ["remove:1"])
    same(edited.predict(index), alone(model, rest))
    with pytest.raises(gg.GlassgraphError, match="`root` would name nodes that are gone"):
        gg.what_if(case, 0, ["remove:4"])


def test_what_if_really_removes_a_node_of_one_graph():
    model = Net(lambda m, d: m.conv(d.x, d.edge_index) / len(d.x), conv=gnn.GCNConv(3, 2))
    data = ring()
    edited, index = gg.what_if(
        gg.Case(model, data, "node_regression", node_names=list("abcdefg")), 5, ["remove:2"]
    )
    assert edited.node_names[index] == "f"
    same(edited.predict(index), model(without_node(data, 2))[4])


def test_a_later_graph_that_leaves_pytorch_is_noticed():
    def forward(m, d):
        h = m.conv(d.x, d.edge_index)
        return (torch.from_numpy(h.detach().numpy() ** 2) if len(h) == 8 else h).sum(0, keepdim=True)

    case = gg.Case(Net(forward, conv=gnn.GCNConv(3, 1)), graphs()[:3], "graph_regression")
    assert case.explain(2, "gradient_x_input").node_scores.abs().sum() > 0
    with pytest.raises(gg.GlassgraphError, match="NumPy"):
        case.explain(1, "gradient_x_input")


def test_a_hypergraphs_edges_are_not_taken_for_nodes():
    model = Net(lambda m, d: m.conv(d.x, d.members), conv=gnn.HypergraphConv(3, 1))
    data = Data(x=torch.randn(6, 3), members=torch.tensor([[0, 1, 2, 2, 3, 4, 5], [0, 0, 0, 1, 1, 2, 2]]))
    case = gg.Case(model, data, "node_regression")
    assert case.structure(0).num_edges == 0
    blank = Data(x=data.x * (torch.arange(6) != 1)[:, None], members=data.members)
    same(spread(case.explain(0, "occlusion"), 6)[1], (model(data) - model(blank))[0, 0])
    with pytest.raises(gg.GlassgraphError, match="`members` numbers both"):
        case.explain(0, "occlusion", removal="delete")


@pytest.mark.parametrize("name", ["twin_index", "root", "task_index", "site"])
def test_integers_are_shifted_in_a_batch_by_what_they_number(name):
    def forward(m, d):
        h = m.conv(d.x, d.edge_index).tanh()
        if name == "twin_index":
            on_edges = h[d.edge_index[0]] * h[d.edge_index[0]][d.twin_index].exp()
            return gnn.global_add_pool(scatter(on_edges, d.edge_index[1], 0, len(h)), d.batch)
        if name == "task_index":
            return gnn.global_add_pool(h, d.batch) * m.table(d.task_index)
        return h[d.root] if name == "root" else h[d.site + d.ptr[:-1]]

    def graph(nodes):
        own = ring(nodes)
        own[name] = torch.arange(own.num_edges).flip(0) if name == "twin_index" else torch.tensor([3])
        return own

    model, data = (
        Net(forward, conv=gnn.GCNConv(3, 1), table=nn.Embedding(50, 1)),
        list(map(graph, (7, 9, 8, 7))),
    )
    case = gg.Case(model, data, "graph_regression")
    same(case.predict_many(range(4)), torch.cat([alone(model, each) for each in data]))
    if name == "site":
        edited, index = gg.what_if(case, 1, ["remove:1"])
        same(
            edited.predict(index), alone(model, without_node(data[1], 1).update({name: torch.tensor([2])}))[0]
        )


def test_words_and_plain_numbers_reach_the_model_as_they_are():
    def forward(m, d):
        return gnn.global_add_pool(d.x, d.batch) * (2 if d.phase == "gas" else 1) / d.warmth

    data = [ring(phase=phase, warmth=warmth) for phase, warmth in (("gas", 0.5), ("solid", 3), ("gas", 4))]
    case = gg.Case(Net(forward), data, "graph_regression")
    same(case.predict_many(range(3)), torch.cat([forward(None, graph) for graph in data]))


def test_a_cache_that_training_left_is_emptied():
    def forward(m, d):
        if m.degrees is None:
            m.degrees = degrees(d) + 1
        return m.conv(d.x, d.edge_index) / m.degrees

    fresh, data = Net(forward, conv=gnn.GraphConv(3, 1), degrees=None), ring()
    warm = copy.deepcopy(fresh)
    whole = warm(data)[0, 0]
    found = gg.Case(warm, data, "node_regression").explain(0, "occlusion", removal="delete")
    same(spread(found, 7)[3], whole - fresh(without_node(data, 3))[0, 0])


def test_an_explained_nodes_integers_are_blanked_where_they_are_embedded():
    model = Net(
        lambda m, d: m.conv(m.table(d.z), d.edge_index), table=nn.Embedding(7, 3), conv=gnn.GCNConv(3, 1)
    )
    data = Data(z=torch.arange(7), edge_index=ring().edge_index, num_nodes=7)
    found = gg.Case(model, data, "node_regression").explain(2, "occlusion", removal="delete")
    blank = model.conv(model.table.weight * (data.z != 2)[:, None], data.edge_index)
    same(spread(found, 7)[2], (model(data) - blank)[2, 0])


def test_lists_of_ids_that_belong_together_lose_the_same_entries():
    def forward(_, d):
        on_edges = d.x[d.edge_index[0]]
        return (on_edges * scatter(on_edges[d.before].tanh(), d.after, 0, len(on_edges))).sum().view(1)

    def with_triplets(graph):
        source, destination = graph.edge_index
        graph.before, graph.after = (destination[:, None] == source).nonzero().t()
        return graph

    plain, model = ring(), Net(forward)
    rest, data = with_triplets(without_node(plain, 2)), with_triplets(plain)
    found = gg.Case(model, [data], "graph_regression").explain(0, "occlusion", removal="delete")
    same(found.node_scores[2], (model(data) - model(rest))[0], 1e-4)
