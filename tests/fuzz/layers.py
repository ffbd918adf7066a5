"""Message passing, from PyG and written by hand, with activations and norms."""

import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg
from torch_geometric import utils

from .pieces import EDGE_WIDTH, TYPES, Piece, linear, listed, mlp, piece, stock, summed
from .pieces import WIDTH as W

EDGES, WEIGHTED, ATTRIBUTED = "edge_index", "edge_index edge_weight", "edge_index edge_attr"


def _pna():
    return pyg.PNAConv(W, W, ["mean", "min", "max"], ["identity", "amplification"], torch.tensor([1, 3, 2]))


LAYERS = {
    "gcn": stock(lambda: pyg.GCNConv(W, W), EDGES, "linear"),
    "gcn_weighted": stock(lambda: pyg.GCNConv(W, W, improved=True), WEIGHTED, "linear"),
    "gcn_cached": stock(lambda: pyg.GCNConv(W, W, cached=True), EDGES, "linear cached"),
    "gcn_reversed": stock(lambda: pyg.GCNConv(W, W, flow="target_to_source"), EDGES, "linear"),
    "sage": stock(lambda: pyg.SAGEConv(W, W), EDGES, "linear"),
    "sage_max": stock(lambda: pyg.SAGEConv(W, W, "max", normalize=True), EDGES),
    "sage_several": stock(lambda: pyg.SAGEConv(W, W, ["sum", "var", "softmax"]), EDGES),
    "graph_conv": stock(lambda: pyg.GraphConv(W, W), WEIGHTED, "linear"),
    "gat": stock(lambda: pyg.GATConv(W, W // 2, heads=2, dropout=0.3), EDGES),
    "gat_attributed": stock(lambda: pyg.GATConv(W, W, edge_dim=EDGE_WIDTH), ATTRIBUTED),
    "gatv2": stock(lambda: pyg.GATv2Conv(W, W, heads=2, concat=False, add_self_loops=False), EDGES),
    "gin": stock(lambda: pyg.GINConv(mlp()(), train_eps=True), EDGES, "linear"),
    "gine": stock(lambda: pyg.GINEConv(mlp()(), edge_dim=EDGE_WIDTH), ATTRIBUTED, "linear"),
    "transformer": stock(lambda: pyg.TransformerConv(W, W, beta=True, edge_dim=EDGE_WIDTH), ATTRIBUTED),
    "rgcn": stock(lambda: pyg.RGCNConv(W, W, TYPES), "edge_index edge_type", "linear"),
    "cheb": stock(lambda: pyg.ChebConv(W, W, 3), EDGES, "linear"),
    "cheb_unnormalised": stock(lambda: pyg.ChebConv(W, W, 2, normalization=None), EDGES, "linear"),
    "sg_cached": stock(lambda: pyg.SGConv(W, W, K=2, cached=True), EDGES, "linear cached"),
    "tag": stock(lambda: pyg.TAGConv(W, W, K=2), EDGES, "linear"),
    "appnp": stock(lambda: pyg.APPNP(2, 0.2), EDGES, "linear"),
    "arma": stock(lambda: pyg.ARMAConv(W, W, num_stacks=2), EDGES, "linear"),
    "gated": stock(lambda: pyg.GatedGraphConv(W, 1), EDGES),
    "res_gated": stock(lambda: pyg.ResGatedGraphConv(W, W), EDGES),
    "nn_conv": stock(lambda: pyg.NNConv(W, W, nn.Linear(EDGE_WIDTH, W * W), "mean"), ATTRIBUTED),
    "crystal": stock(lambda: pyg.CGConv(W, EDGE_WIDTH), ATTRIBUTED),
    "edge_conv": stock(lambda: pyg.EdgeConv(mlp(2 * W)()), EDGES),
    "agnn": stock(pyg.AGNNConv, EDGES),
    "mf": stock(lambda: pyg.MFConv(W, W, max_degree=2), EDGES, "linear"),
    "pna": stock(_pna, EDGES),
    "gcn_transposed": stock(lambda: pyg.GCNConv(W, W), "adj_t", "linear"),
    "sage_transposed": stock(lambda: pyg.SAGEConv(W, W), "adj_t", "linear"),
}


@listed(LAYERS, linear(), reads=EDGES, traits="linear")
def index_add(h, g, lin):
    source, destination = g.edge_index
    return lin(h + summed(h[source], destination, len(h)))


@listed(LAYERS, linear(), reads=EDGES, traits="linear")
def scatter_mean(h, g, lin):
    source, destination = g.edge_index
    total = torch.zeros_like(h).scatter_add_(0, destination[:, None].expand(-1, W), h.index_select(0, source))
    return lin(total / torch.bincount(destination, minlength=len(h)).clamp(min=1)[:, None]) + h


@listed(LAYERS, linear(), reads=WEIGHTED, traits="linear")
def index_put(h, g, lin):
    out = h.clone()
    messages = lin(h)[g.edge_index[0]] * g.edge_weight.view(-1, 1)
    return out.index_put_((g.edge_index[1],), messages.to(h.dtype), accumulate=True)


@listed(LAYERS, linear(2 * W, 1), linear(), reads=EDGES)
def edge_softmax(h, g, score, lin):
    source, destination = g.edge_index
    weights = score(torch.cat([h[source], h[destination]], 1)).tanh().exp()
    total = summed(weights, destination, len(h)) + 1e-3
    return h + summed(lin(h)[source] * weights, destination, len(h)) / total


@listed(LAYERS, mlp(2 * W + EDGE_WIDTH), linear(2 * W), reads=ATTRIBUTED, traits="linear")
def graph_network(h, g, edge, node):
    source, destination = g.edge_index
    messages = edge(torch.cat([h[source], h[destination], g.edge_attr], -1))
    return node(torch.cat([h, summed(messages, destination, len(h))], -1))


@listed(LAYERS, linear(W + EDGE_WIDTH), linear(), reads=f"{ATTRIBUTED} rev_edge_index", traits="linear")
def directed_messages(h, g, first, step):
    source, destination = g.edge_index
    start = first(torch.cat([h[source], g.edge_attr], 1)).relu()
    entering = summed(start, destination, len(h))[source] - start[g.rev_edge_index]
    return h + summed((start + step(entering)).relu(), destination, len(h))


@listed(LAYERS, linear(), reads=EDGES, traits="linear")
def adjacency_filled_in(h, g, lin):
    adj = torch.eye(len(h), dtype=h.dtype)
    adj[g.edge_index[1], g.edge_index[0]] = 1
    return (adj / adj.sum(1, keepdim=True)) @ lin(h)


@listed(LAYERS, linear(), reads=WEIGHTED, traits="linear")
def sparse_from_edges(h, g, lin):
    adj = torch.sparse_coo_tensor(g.edge_index.flip(0), g.edge_weight, (len(h), len(h)))
    return h + torch.sparse.mm(adj, lin(h))


@listed(LAYERS, lambda: pyg.DenseSAGEConv(W, W), reads="edge_index batch", traits="linear")
def padded_dense(h, g, conv):
    padded, mask = utils.to_dense_batch(h, g.batch)
    return conv(padded, utils.to_dense_adj(g.edge_index, g.batch).to(h.dtype), mask)[mask]


@listed(LAYERS, lambda: nn.MultiheadAttention(W, 2, batch_first=True), reads="batch")
def global_attention(h, g, attention):
    padded, mask = utils.to_dense_batch(h, g.batch)
    return h + attention(padded, padded, padded, key_padding_mask=~mask, need_weights=False)[0][mask]


@listed(LAYERS, mlp(), reads="batch", traits="linear")
def virtual_node(h, g, update):
    return h + update(pyg.global_add_pool(h, g.batch))[g.batch]


@listed(LAYERS, linear(), reads="adj", traits="linear")
def pygcn(h, g, lin):
    return torch.spmm(g.adj, torch.mm(h, lin.weight)) + lin.bias


@listed(LAYERS, linear(2 * W), reads="adj", traits="linear")
def two_hops(h, g, lin):
    near = g.adj @ h
    return h + lin(torch.cat([near, g.adj @ near], 1))


@listed(LAYERS, linear(), linear(W, 2), reads="adj", traits="dense")
def pygat(h, g, lin, score):
    h = lin(h)
    left, right = score(h).chunk(2, 1)
    scores = functional.leaky_relu(left + right.T, 0.2)
    return torch.where(g.adj > 0, scores, torch.full_like(scores, -6e4)).softmax(1) @ h


@listed(LAYERS, linear(), reads="adj", traits="dense linear")
def normalised_in_forward(h, g, lin):
    adj = g.adj + torch.eye(len(h), dtype=g.adj.dtype)
    root = adj.sum(1).pow(-0.5)
    return torch.einsum("ij,jf->if", root[:, None] * adj * root, lin(h))


@listed(LAYERS, lambda: pyg.DenseGCNConv(W, W), reads="adj", traits="dense linear")
def dense_gcn(h, g, conv):
    return conv(h, g.adj)[0]


@listed(LAYERS, mlp(3, activation=nn.Softplus), linear(), reads="edge_index pos")
def schnet(h, g, filters, lin):
    source, destination = g.edge_index
    distance = (g.pos[source] - g.pos[destination]).norm(dim=-1, keepdim=True)
    basis = torch.exp(-((distance - torch.linspace(0, 3, 3, dtype=distance.dtype)) ** 2))
    cutoff = 0.5 * (torch.cos(distance * torch.pi / 6) + 1)
    return h + summed(lin(h)[source] * filters(basis) * cutoff, destination, len(h))


@listed(LAYERS, mlp(2 * W + 1, activation=nn.SiLU), linear(W, 1), linear(2 * W), reads="edge_index pos")
def egnn(h, g, edge, push, node):
    source, destination = g.edge_index
    offset = g.pos[destination] - g.pos[source]
    messages = edge(torch.cat([h[source], h[destination], (offset**2).sum(1, keepdim=True)], 1))
    g.pos = g.pos + 0.1 * summed(offset * push(messages).tanh(), destination, len(h))
    return h + node(torch.cat([h, summed(messages, destination, len(h))], 1))


@listed(LAYERS, lambda: pyg.GraphConv(W, W), reads="edge_index pos", traits="linear")
def distance_weights(h, g, conv):
    distance = functional.pairwise_distance(g.pos[g.edge_index[0]], g.pos[g.edge_index[1]], eps=0.0)
    return conv(h, g.edge_index, 1 / (1 + distance))


class CachedAdjacency(nn.Module):
    """Normalises the graph on its first call, and never looks at it again."""

    def __init__(self):
        super().__init__()
        self.lin, self.cache = nn.Linear(W, W), None

    def forward(self, h, g):
        if self.cache is None:
            adj = utils.to_dense_adj(g.edge_index, max_num_nodes=len(h))[0].T + torch.eye(len(h))
            self.cache = (adj / adj.sum(1, keepdim=True)).to(h.dtype)
        return self.cache @ self.lin(h)


LAYERS["cached_adjacency"] = Piece(CachedAdjacency, frozenset([EDGES]), frozenset(["linear", "cached"]))


def _distances(g):
    apart = (g.batch[:, None] != g.batch) | torch.eye(len(g.pos), dtype=torch.bool)
    return torch.cdist(g.pos, g.pos).masked_fill(apart, torch.inf)


def radius_edges(g):
    return (_distances(g) < 2.2).nonzero().T


def nearest_edges(g):
    distances, nearest = _distances(g).topk(min(2, len(g.pos)), largest=False)
    edges = torch.stack([nearest.flatten(), torch.arange(len(g.pos)).repeat_interleave(nearest.size(1))])
    return edges[:, distances.flatten().isfinite()]


BUILDERS = {"radius": radius_edges, "nearest": nearest_edges}

ACTIVATIONS = {
    "relu": piece(lambda h, g: h.relu(), traits="linear"),
    "relu_in_place": piece(lambda h, g: functional.relu(h * 1, inplace=True), traits="linear"),
    "relu_dropout": stock(lambda: nn.Sequential(nn.ReLU(), nn.Dropout(0.5)), traits="linear"),
    "leaky_relu": stock(nn.LeakyReLU, traits="linear"),
    "prelu": stock(lambda: nn.PReLU(W), traits="linear"),
    "rrelu": stock(nn.RReLU, traits="linear"),
    "elu": stock(nn.ELU),
    "gelu": stock(nn.GELU),
    "mish": stock(nn.Mish),
    "tanh": stock(nn.Tanh),
    "sigmoid": stock(nn.Sigmoid),
    "sine": piece(lambda h, g: h.sin()),
    "swish": piece(lambda h, g: h * torch.sigmoid(h)),
    "shifted_softplus": piece(lambda h, g: functional.softplus(h) - 0.693),
    "clamp": piece(lambda h, g: h.clamp(-1, 1)),
}

NORMS = {
    "batch_norm": stock(lambda: nn.BatchNorm1d(W), traits="linear"),
    "batch_statistics": stock(lambda: pyg.BatchNorm(W, 1e-2, track_running_stats=False)),
    "layer_norm": stock(lambda: nn.LayerNorm(W)),
    "rms_norm": stock(lambda: nn.RMSNorm(W, 1e-3)),
    "unit_length": piece(lambda h, g: functional.normalize(h, eps=1e-3)),
    "graph_layer_norm": stock(lambda: pyg.LayerNorm(W), "batch"),
    "graph_norm": stock(lambda: pyg.GraphNorm(W), "batch"),
    "graph_norm_of_all": stock(lambda: pyg.GraphNorm(W)),
    "instance_norm": stock(lambda: pyg.InstanceNorm(W), "batch"),
    "pair_norm_of_all": stock(pyg.PairNorm),
    "centred": piece(lambda h, g: h - h.mean(0), traits="linear"),
    "size_norm": stock(pyg.GraphSizeNorm, "batch", "linear"),
    "size_norm_of_all": stock(pyg.GraphSizeNorm, traits="linear"),
}
