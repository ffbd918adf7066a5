"""Each input's role comes from what the model does with it."""

import math

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from plain_oracles import Net, alone, ring, same, spread, without_node
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import scatter, to_dense_adj

import glassgraph as gg


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def roles(case):
    return {
        name: meaning.role
        for (_, name), meaning in case.structure(case.default_index).schema.meanings.items()
    }


def cycle(nodes=5, **attributes):
    """As many edges as nodes, so that no length tells the two apart."""
    ends = torch.stack([torch.arange(nodes), torch.arange(nodes).roll(1)])
    return Data(x=torch.randn(nodes, nodes), edge_index=ends, **attributes)


def test_lengths_that_coincide_do_not_decide():
    def forward(m, d):
        source, destination = d.edge_index
        h = torch.cat([d.x, d.a[:, None]], 1)[source] * d.b[:, None] + m.edge(d.c[:, None])
        return m.head(scatter(h, destination, 0, len(d.x)).tanh()) + m.whole(d.d)

    data = cycle(**{name: torch.randn(5) for name in "abcd"})
    model = Net(forward, edge=nn.Linear(1, 6), head=nn.Linear(6, 1), whole=nn.Linear(5, 1))
    case = gg.Case(model, data, "node_regression")
    assert roles(case) == {
        "x": "node_feature",
        "a": "node_feature",
        "b": "edge_weight",
        "c": "edge_feature",
        "d": "graph_feature",
    }
    assert case.feature_columns()[-2:] == ["feature 4", "a"] and case.feature_columns("graph")[0] == "d 0"
    for name in "xacd":
        data[name].requires_grad_()
    model(data)[2, 0].backward()
    found = case.explain(2, "gradient_x_input")
    same(spread(found, 5), (data.x * data.x.grad).sum(1) + data.a * data.a.grad)
    same(found.edge_feature_scores[:, 0], (data.c * data.c.grad)[found.edges])
    same(found.graph_feature_scores, data.d * data.d.grad)


def test_an_input_whose_use_shows_nothing_is_refused_until_its_role_is_given():
    model, data = Net(lambda _, d: d.x.sum(1) + d.load.square().sum()), cycle(load=torch.randn(5))
    with pytest.raises(gg.GlassgraphError, match=r'roles=\{"load": "node_feature"\}'):
        gg.Case(model, data, "node_regression")
    case = gg.Case(model, data, "node_regression", roles={"load": "graph_feature"})
    same(case.explain(0, "gradient_x_input").graph_feature_scores, 2 * data.load**2)
    assert "`load` as features of the whole graph" in " ".join(case.understood)
    for given, words in (({"lode": "constant"}, "'load'"), ({"load": "adjacency"}, "a row and a column")):
        with pytest.raises(gg.GlassgraphError, match=words):
            gg.Case(model, data, "node_regression", roles=given)


def test_graphs_of_other_sizes_settle_a_role():
    graphs = [ring(nodes, load=torch.randn(nodes), extra=torch.randn(7)) for nodes in (7, 8, 9)]
    model = Net(lambda _, d: (d.x.sum() + d.load.square().sum() + d.extra.sum()).view(1))
    assert roles(gg.Case(model, graphs, "graph_regression")) == {
        "x": "node_feature",
        "load": "node_feature",
        "extra": "graph_feature",
    }


def test_flat_descriptors_of_a_batch_belong_to_their_graphs():
    graphs = [ring(nodes, extra=torch.randn(4)) for nodes in (7, 8, 9)]
    model = Net(
        lambda m, d: gnn.global_add_pool(d.x, d.batch)[:, :1] + m.head(d.extra.view(-1, 4)),
        head=nn.Linear(4, 1),
    )
    case = gg.Case(model, graphs, "graph_regression")
    for graph, found in zip(graphs, case.explain_many(range(3), "lrp"), strict=True):
        same(found.graph_feature_scores, model.head.weight[0] * graph.extra)
    same(case.explain(1, "occlusion", removal="delete").node_scores, graphs[1].x[:, 0])


def convolved(m, d):
    return d.adj @ m.second((d.adj @ m.first(d.x)).relu())


def attended(m, d):
    h = m.first(d.x)
    scores = F.leaky_relu(m.second(h) + m.third(h).t())
    return m.third(torch.where(d.adj > 0, scores, -9e15).softmax(1) @ h)


def by_pyg(m, d):
    return m.second(m.dense(d.x, d.adj).relu())[0]


@pytest.mark.parametrize(
    ("forward", "store"),
    [
        (convolved, torch.clone),
        (convolved, torch.Tensor.to_sparse_coo),
        (attended, torch.clone),
        (by_pyg, torch.clone),
    ],
)
def test_an_adjacency_matrix_is_structure(forward, store):
    graph = ring()
    matrix = (to_dense_adj(graph.edge_index)[0] + torch.eye(7)) * (torch.rand(7, 7) + 0.5)
    layers = {"first": nn.Linear(3, 4), "second": nn.Linear(4, 1), "third": nn.Linear(4, 1)}
    model = Net(forward, **layers, dense=gnn.DenseGCNConv(3, 4))
    case = gg.Case(model, Data(x=graph.x, adj=store(matrix)), "node_regression")
    assert roles(case)["adj"] == "adjacency"

    def output(x, adj, node=0):
        return model(Data(x=x, adj=adj))[node, 0]

    found = case.explain(0, "occlusion", over="edges", removal="delete", paired=False)
    for (source, destination), score in zip(found.edge_index.t(), found.edge_scores, strict=True):
        cut = matrix.clone()
        cut[destination, source] = 0
        same(score, output(graph.x, matrix) - output(graph.x, cut))
    kept = torch.arange(7) != 3
    deleted = case.explain(0, "occlusion", removal="delete")
    same(spread(deleted, 7)[3], output(graph.x, matrix) - output(graph.x[kept], matrix[kept][:, kept]))
    assert case.explain(0, "lrp").edge_scores.abs().sum() > 0
    if forward is convolved:
        same(
            case.explain(0, "occlusion", over="edges", paired=False).edge_scores.sum(),
            found.edge_scores.sum(),
        )
    joined = matrix.clone()
    joined[0, 4] = matrix[(matrix > 0) & ~torch.eye(7, dtype=torch.bool)].median()
    joined[4, 0] = joined[0, 4]
    edited, index = gg.what_if(case, 0, ["join:0,4"])
    same(edited.predict(index)[0], output(graph.x, joined))


def test_a_matrix_is_still_structure_after_the_nodes_were_taken_apart():
    graph = ring()
    matrix = to_dense_adj(graph.edge_index)[0]
    model = Net(lambda _, d: d[next(name for name in ("adj", "own") if name in d)] @ torch.stack(list(d.x)))
    assert roles(gg.Case(model, Data(x=graph.x, adj=matrix), "node_regression"))["adj"] == "adjacency"
    with pytest.raises(gg.GlassgraphError, match='"own": "adjacency"'):
        gg.Case(model, Data(x=graph.x, own=matrix), "node_regression")


def test_masking_an_edge_reaches_every_use_of_the_matrix():
    def pooled(m, d):
        x, adj, _, _ = gnn.dense_diff_pool(m.embed(d.x, d.adj), d.adj, m.assign(d.x, d.adj))
        return m.head(adj @ x).mean(1)

    layers = {"embed": gnn.DenseGraphConv(3, 4), "assign": gnn.DenseGraphConv(3, 2), "head": nn.Linear(4, 1)}
    graphs = [Data(x=g.x, adj=to_dense_adj(g.edge_index)[0]) for g in (ring(7), ring(9))]
    case = gg.Case(Net(pooled, **layers), graphs, "graph_regression")
    masked, deleted = (case.explain(1, "occlusion", over="edges", removal=r) for r in ("mask", "delete"))
    same(masked.edge_scores, deleted.edge_scores)


def schnet(m, d):
    near = (torch.cdist(d.place, d.place) < 1.8) & ~torch.eye(len(d.z), dtype=torch.bool)
    source, destination = near.nonzero().t()
    distance = (d.place[source] - d.place[destination]).norm(dim=1, keepdim=True)
    h = m.embed(d.z)
    h = h + scatter(h[source] * m.filter(distance), destination, 0, len(h))
    return m.head(F.silu(h)).sum(0, keepdim=True)


def egnn(m, d):
    (source, destination), h, place = d.edge_index, m.embed(d.z), d.place
    for _ in range(2):
        offset = place[source] - place[destination]
        message = F.silu(h[source] + m.filter(offset.square().sum(1, keepdim=True)))
        place = place + scatter(offset * m.head(message), destination, 0, len(h), "mean")
        h = h + scatter(message, destination, 0, len(h))
    return m.head(h).sum(0, keepdim=True)


@pytest.mark.parametrize("forward", [schnet, egnn])
def test_scores_do_not_change_when_a_molecule_is_moved_and_turned(forward):
    model = Net(forward, embed=nn.Embedding(5, 4), filter=nn.Linear(1, 4), head=nn.Linear(4, 1))
    place, turn = torch.randn(7, 3), torch.linalg.qr(torch.randn(3, 3))[0]
    bonds = {"edge_index": ring().edge_index} if forward is egnn else {}
    graphs = [Data(z=torch.arange(7) % 5, place=p, num_nodes=7, **bonds) for p in (place, place @ turn + 3)]
    case = gg.Case(model, graphs, "graph_regression")
    assert roles(case) == {"z": "node_feature", "place": "coordinates"}
    for method in ("lrp", "integrated_gradients", "occlusion", "sensitivity"):
        before, after = (case.explain(index, method) for index in (0, 1))
        same(before.node_scores, after.node_scores, 1e-3)
    relevance = case.explain(0, "lrp")
    if forward is schnet:
        assert len(relevance.edge_scores) == (torch.cdist(place, place) < 1.8).sum() - 7
        assert case.structure(0).edge_index.tolist() == relevance.edge_index.tolist()
        with pytest.raises(gg.GlassgraphError, match="takes its edges from neither"):
            case.explain(0, "occlusion", over="edges", removal="delete")
    rest = (
        without_node(graphs[0], 2)
        if bonds
        else Data(z=graphs[0].z[[0, 1, 3, 4, 5, 6]], place=place[[0, 1, 3, 4, 5, 6]], num_nodes=6)
    )
    same(
        case.explain(0, "occlusion", removal="delete").node_scores[2],
        (alone(model, graphs[0]) - alone(model, rest))[0, 0],
        1e-4,
    )


def test_positions_that_go_into_a_layer_are_features():
    model = Net(lambda m, d: m.conv(torch.cat([d.x, d.pos], 1), d.edge_index), conv=gnn.GCNConv(5, 1))
    assert roles(gg.Case(model, ring(pos=torch.randn(7, 2)), "node_regression"))["pos"] == "node_feature"


def test_a_second_graph_is_no_part_of_the_first():
    def paired(m, d):
        one, other = (m.conv(*each).relu().mean(0) for each in ((d.x, d.edge_index), (d.x2, d.edge_index2)))
        return (one * other).sum().view(1)

    first, second = ring(), ring(chords=((1, 4), (2, 6)))
    first.update({"x2": second.x, "edge_index2": second.edge_index})
    model = Net(paired, conv=gnn.GraphConv(3, 4))
    case = gg.Case(model, [first], "graph_regression")
    x = first.x.clone().requires_grad_()
    slope = torch.autograd.grad(model(first.clone().update({"x": x})), x)[0]
    same(case.explain(0, "gradient_x_input").node_scores, (slope * x).sum(1))
    masked, deleted = (case.explain(0, "occlusion", over="edges", removal=r) for r in ("mask", "delete"))
    same(masked.edge_scores, deleted.edge_scores)


def test_a_second_dense_graph_is_asked_about():
    def paired(_, d):
        return ((d.adj @ (d.adj @ d.x).tanh()).sum() * (d.adj2 @ (d.adj2 @ d.x2).tanh()).sum()).view(1)

    first, second = (to_dense_adj(ring(chords=(chord,)).edge_index)[0] for chord in ((0, 3), (1, 4)))
    data = [Data(x=torch.randn(7, 3, requires_grad=True), adj=first, x2=torch.randn(7, 3), adj2=second)]
    with pytest.raises(gg.GlassgraphError, match="roles="):
        gg.Case(Net(paired), data, "graph_regression")
    case = gg.Case(Net(paired), data, "graph_regression", roles={"x2": "constant", "adj2": "constant"})
    slope = torch.autograd.grad(paired(None, data[0]), data[0].x)[0]
    same(case.explain(0, "gradient_x_input").node_scores, (slope * data[0].x).sum(1), 1e-3)


def test_embedded_integers_can_be_masked_where_values_choose_the_structure():
    def forward(m, d):
        h = m.embed(d.z) * d.keep[:, None] if m.by_hand else m.embed(d.z)
        return m.pool(m.conv(h, d.edge_index), d.edge_index)[0].sum().view(1)

    model = Net(
        forward, embed=nn.Embedding(7, 4), conv=gnn.GCNConv(4, 4), pool=gnn.TopKPooling(4), by_hand=False
    )
    data = Data(z=torch.arange(7), edge_index=ring().edge_index, num_nodes=7)
    scores = gg.Case(model, [data], "graph_regression").explain(0, "occlusion").node_scores
    whole, model.by_hand = model(data), True
    same(scores, torch.cat([whole - model(data.clone().update({"keep": keep})) for keep in 1 - torch.eye(7)]))


def test_an_optional_parameter_gets_an_attribute_that_nothing_else_has_taken():
    class Optional(gnn.GATConv):
        def forward(self, x, edge_index, edge_feat=None, h=None):
            return super().forward(x if h is None else -h, edge_index, edge_feat)

    model, data = Optional(3, 1, edge_dim=2), ring(edge_attr=torch.randn(18, 2), pos=torch.randn(7, 2))
    case = gg.Case(model, data, "node_regression")
    same(case.predict(0), model(data.x, data.edge_index, data.edge_attr)[0])
    assert "It does not read `pos`." in case.understood


def test_a_matrix_of_distances_is_no_adjacency():
    graph, place = ring(), torch.randn(7, 3)
    data = Data(x=graph.x, adj=to_dense_adj(graph.edge_index)[0], far=torch.cdist(place, place))
    model = Net(lambda _, d: (((-d.far).softmax(1) + d.adj) @ d.x).tanh().sum().view(1))
    edited, index = gg.what_if(gg.Case(model, [data], "graph_regression"), 0, ["cut:0,1"])
    data.adj[0, 1] = data.adj[1, 0] = 0
    same(edited.predict(index), model(data))


@pytest.mark.parametrize(
    ("forward", "shape", "words"),
    [
        (lambda _, d: (d.own @ d.own.t()).exp() @ d.x, (7, 3), '"own": "coordinates"'),
        (lambda _, d: (d.own @ d.x).sum(0), (2, 7, 7), "its nodes along axis"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_by_name(forward, shape, words):
    with pytest.raises(gg.GlassgraphError, match=words):
        gg.Case(Net(forward), ring(own=torch.rand(shape)), "node_regression")


def test_cam_reads_dense_layers():
    graph = ring()
    model = Net(
        lambda m, d: m.head(m.conv(d.x, d.adj).relu().mean(1)),
        conv=gnn.DenseGCNConv(3, 4),
        head=nn.Linear(4, 1),
    )
    data = Data(x=graph.x, adj=to_dense_adj(graph.edge_index)[0])
    expected = model.conv(data.x, data.adj).relu()[0] @ model.head.weight[0]
    same(gg.Case(model, [data], "graph_regression").explain(0, "cam").node_scores, expected)


def test_a_shifted_softplus_passes_relevance_as_one_activation():
    def forward(m, d, activation=lambda z: F.softplus(z) - math.log(2)):
        return m.head(activation(m.conv(d.x, d.edge_index)))

    model, data = Net(forward, conv=gnn.GCNConv(3, 16), head=nn.Linear(16, 1)), ring()
    found = gg.Case(model, data, "node_regression").explain(0, "lrp")
    data.x.requires_grad_()
    forward(model, data, lambda z: z * ((F.softplus(z) - math.log(2)) / z).detach())[0, 0].backward()
    same(spread(found, 7), (data.x * data.x.grad).sum(1), 1e-4)


def test_descriptors_that_cancel_still_count_against_a_verdict():
    model = Net(lambda _, d: (d.x[:, 0].sum() + d.extra[0, 0] - d.extra[0, 1]).view(1))
    data = ring(12, extra=torch.tensor([[100.0, 100.0]]))
    case = gg.Case(model, [data], "graph_regression")
    verdict = case.verdict(case.explain(0, "lrp"))
    assert verdict.grade == "doubtful" and "more lies in the graph features" in str(verdict)


@pytest.mark.parametrize("store", [torch.Tensor.to_dense, lambda matrix: matrix])
def test_parallel_edges_share_their_entry_of_a_matrix(store):
    def forward(_, d):
        return store(torch.sparse_coo_tensor(d.edge_index.flip(0), torch.ones(d.num_edges), (3, 3))) @ d.x

    data = Data(x=torch.tensor([[1.0], [10], [100]]), edge_index=torch.tensor([[0, 1, 0], [2, 2, 2]]))
    found = gg.Case(Net(forward), data, "node_regression").explain(2, "occlusion", over="edges")
    same(found.edge_scores, torch.tensor([1.0, 10, 1]))
