"""Operations beyond the stock layers': each is right against the unmodified model, or refused by name."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from oracles import close, on_edges, on_nodes
from strangers import (
    EDGES,
    NODE,
    NODES,
    around,
    check_gradient,
    check_masking,
    check_relevance,
    graph,
    opened,
    run_methods,
)
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_adj

import glassgraph as gg

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")

SQUARE = torch.randn(6, 6, generator=torch.Generator().manual_seed(2))
# Node 1 may attend to nobody.
ALLOWED = to_dense_adj(EDGES)[0].bool() & (torch.arange(NODES) != 1)[:, None]


class With(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, h):
        return self.call(self.layer, h)


def on_channels(layer, dimensions=1):
    return With(layer, lambda own, h: own(h.view(len(h), 2, *(1,) * (dimensions - 1), 3)).flatten(1))


def weights(h, edges):
    values = (h[edges[0]] * h[edges[1]]).sum(1).sigmoid()
    return torch.sparse_coo_tensor(edges.flip(0), values, (NODES, NODES), check_invariants=False)


torch.manual_seed(0)
WITH_RULES = {
    "RReLU": nn.RReLU().eval(),
    "masked attention": lambda h, e: F.scaled_dot_product_attention(*[h[None, None]] * 3, ALLOWED)[0, 0],
    "masked multi-head attention": With(
        nn.MultiheadAttention(6, 2), lambda own, h: own(h, h, h, attn_mask=~ALLOWED, need_weights=False)[0]
    ),
    "convolution": on_channels(nn.Conv2d(2, 2, (1, 2), padding=(0, 1), padding_mode="reflect"), 2),
    "transposed convolution": on_channels(nn.ConvTranspose3d(2, 1, 2), 3),
    "convolution over nodes": With(nn.Conv1d(6, 6, 3, padding=1, groups=2), lambda own, h: own(h.T).T),
    "sin and erf": lambda h, e: h.sin() + torch.special.ndtr(h),
    "reciprocal": lambda h, e: 1 / (h * h + 1),
    "a varying exponent": lambda h, e: torch.linspace(1, 2, 6) ** h[:, :1],
    "einsum": lambda h, e: torch.einsum("nd,md,me->ne", h, h, h),
    "distances as weights": lambda h, e: (-torch.cdist(h, h + 1)).softmax(1) @ h,
    "pad": lambda h, e: F.pad(h, (1, -2, 1, -1), value=0.5),
    "max pooling": on_channels(nn.MaxPool1d(2, 1)),
    "average pooling": on_channels(nn.AdaptiveAvgPool1d(2)),
    "group norm": nn.GroupNorm(2, 6),
    "embedding_bag": lambda h, e: F.embedding_bag(e[0], h, torch.tensor([0, 2, 3, 5, 5, 8, 10])),
    "bilinear": With(nn.Bilinear(6, 6, 4), lambda own, h: own(h, h.tanh())),
    "top-k values": lambda h, e: h.topk(2).values,
    "two indices": lambda h, e: h[torch.arange(NODES)[:, None], torch.tensor([[0, 2, 2]])],
    "a scattered number": lambda h, e: h.scatter(1, torch.arange(NODES)[:, None] % 6, 2.0),
    "sparse weights": lambda h, e: weights(h, e).coalesce().t().to_sparse_csr() @ h,
    "sparse softmax": lambda h, e: torch.sparse.softmax(weights(h, e), 1).to_dense() @ h,
}
WITHOUT_RULES = {
    "logsumexp": lambda h, e: h.view(-1, 3, 2).logsumexp(2),
    "_fft_r2c": lambda h, e: torch.fft.irfft(torch.fft.rfft(h) * torch.tensor([1j, 2, 1 + 1j, 3])),
    "renorm": lambda h, e: h.renorm(2, 0, 1.0),
}


@pytest.mark.parametrize("name", WITH_RULES)
def test_an_operation_with_a_rule(name):
    model = around(WITH_RULES[name])
    case = opened(model)
    assert case.field(NODE).trace.replayed.opaque is None
    check_gradient(case, model)
    check_masking(case, model)
    check_relevance(case, rule="alpha_beta")


@pytest.mark.parametrize("name", WITHOUT_RULES)
def test_an_operation_without_a_rule(name):
    model = around(WITHOUT_RULES[name])
    case = opened(model)
    assert f"`{name}`" in case.methods()["lrp"]
    check_gradient(case, model)
    check_masking(case, model)
    run_methods(case, only={"gnn_explainer", "integrated_gradients"})


@pytest.mark.parametrize(
    "middle",
    [
        lambda h, e: torch.special.zeta(h.abs() + 2, 2.0),
        lambda h, e: torch.special.bessel_j0(h),
        lambda h, e: torch.sparse.mm(weights(h, e), weights(h, e)).to_dense() @ h,
    ],
)
def test_an_operation_without_a_derivative_is_refused_only_where_one_is_needed(middle):
    model = around(middle)
    case = opened(model)
    check_masking(case, model)
    with pytest.raises(gg.GlassgraphError, match="no derivative for"):
        case.explain(NODE, "gradient_x_input")


@pytest.mark.parametrize("settings", [{}, {"rule": "gamma"}, {"rule": "alpha_beta", "alpha": 2}], ids=str)
def test_a_convolution_has_the_relevance_of_its_matrix(settings):
    layer = on_channels(nn.Conv1d(2, 3, 2, padding=1))
    with torch.no_grad():
        linear = nn.Linear(6, 12)
        linear.bias.copy_(layer(torch.zeros(1, 6))[0])
        linear.weight.copy_((layer(torch.eye(6)) - linear.bias).T)
    ours, theirs = (
        opened(around(nn.Sequential(nn.ReLU(), own, nn.ReLU()))).explain(0, "lrp", **settings)
        for own in (layer, linear)
    )
    assert ours.nodes.tolist() == [0, 1, 2]
    close(ours.feature_scores, theirs.feature_scores, 1e-3)


def test_relevance_passes_through_any_elementwise_function():
    model, data = around(lambda h, e: h.sin()), graph()
    x = data.x.clone().requires_grad_()
    h = model.first(x, EDGES)
    # The identity rule is the gradient with the ratio of output to input in place of the slope.
    [slope] = torch.autograd.grad(model.last(h * (h.sin() / h).detach(), EDGES)[NODE, 0], x)
    close(on_nodes(opened(model).explain(NODE, "lrp", target=0), NODES), (slope * x).sum(1), 1e-3)


def test_sparse_weights_carry_messages_along_the_users_edges():
    def by_hand(h, edges):
        values = (h[edges[0]] * h[edges[1]]).sum(1, keepdim=True).sigmoid()
        return torch.zeros_like(h).index_add(0, edges[1], values * h[edges[0]])

    ours, theirs = (
        opened(around(middle)).explain(NODE, "gradient_x_input")
        for middle in (lambda h, e: torch.sparse.mm(weights(h, e), h), by_hand)
    )
    assert len(ours.layer_edge_scores) == 3
    close(ours.layer_edge_scores, theirs.layer_edge_scores)


def test_dropout_is_off_inside_attention_and_where_the_model_runs_itself():
    def middle(rate):
        def noisy(h, edges):
            h = F.scaled_dot_product_attention(*[F.rrelu(h)[None]] * 3, dropout_p=rate)[0]
            return F.dropout(h, rate) * (2 if h.abs().sum() > 0 else 1)

        return noisy

    theirs = opened(around(middle(0.0)))
    model = around(middle(0.0))
    model.middle = middle(0.5)
    ours = opened(model)
    for method in ("occlusion", "integrated_gradients"):
        close(ours.explain(NODE, method).node_scores, theirs.explain(NODE, method).node_scores)
    with pytest.raises(gg.GlassgraphError, match="random numbers"):
        opened(around(lambda h, e: F.rrelu(h, training=True)))


def test_integer_features_in_an_embedding_bag_are_scored():
    class Bags(nn.Module):
        def __init__(self):
            super().__init__()
            self.bag, self.conv = nn.EmbeddingBag(5, 4, mode="sum"), gnn.GraphConv(4, 2)

        def forward(self, x, edge_index):
            return self.conv(self.bag(x), edge_index)

    model, x = Bags(), torch.randint(5, (NODES, 3))
    rows = model.bag.weight[x].detach().requires_grad_()
    [slope] = torch.autograd.grad(model.conv(rows.sum(1), EDGES)[NODE, 0], rows)
    result = opened(model, Data(x=x, edge_index=EDGES)).explain(NODE, "gradient_x_input", target=0)
    close(on_nodes(result, NODES, "feature_scores"), (slope * rows).sum(2))


class Pooled(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.first, self.pool, self.second = gnn.GATConv(4, 3, heads=2), pool, gnn.GATConv(6, 2)

    def forward(self, x, edge_index):
        h, edges, *_ = self.pool(self.first(x, edge_index).relu(), edge_index)
        return self.second(h, edges).sum(0, keepdim=True)


@pytest.mark.parametrize("pool", [gnn.TopKPooling(6, 0.6), gnn.TopKPooling(6, 0.99), gnn.SAGPooling(6, 0.6)])
def test_attention_before_top_k_pooling(pool):
    model, data = Pooled(pool), graph()
    case = gg.Case(model, [data], "graph_regression")
    _, (_, alphas) = model.first(data.x, EDGES, return_attention_weights=True)
    scores = on_edges(case.explain(0, "attention"), data.num_edges, "layer_edge_scores")
    close(scores[0], alphas[: data.num_edges].mean(1))
    run_methods(case, 0, only={"lrp", "walks", "grad_cam", "guided_backprop", "excitation_backprop"})
