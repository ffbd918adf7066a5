"""Models as their authors write them, from stock PyG."""

import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric.utils import degree, scatter, softmax
from zoo_graphs import CLASSES, EDGE_FEATURES, FEATURES, HIDDEN


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


class IndexAdd(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.neighbours, self.root = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, x, edge_index):
        source, destination = edge_index
        out = torch.zeros(x.size(0), self.root.out_features, dtype=x.dtype)
        out.index_add_(0, destination, self.neighbours(x)[source])
        return out / degree(destination, x.size(0)).clamp(min=1).unsqueeze(1) + self.root(x)


class HandAttention(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.value, self.score = nn.Linear(inputs, outputs), nn.Linear(2 * outputs, 1)

    def forward(self, x, edge_index):
        source, destination = edge_index
        x = self.value(x)
        logits = torch.tanh(self.score(torch.cat([x[source], x[destination]], 1)))
        weights = softmax(logits, destination, num_nodes=len(x))
        return x + scatter(weights * x[source], destination, 0, len(x))


class Kipf(nn.Module):
    def __init__(self, inputs, outputs, dense):
        super().__init__()
        self.weight, self.dense = nn.Parameter(torch.randn(inputs, outputs) / 2), dense

    def forward(self, x, edge_index):
        ones = torch.ones(edge_index.size(1), dtype=x.dtype)
        adjacency = torch.sparse_coo_tensor(edge_index.flip(0), ones, (len(x), len(x)), check_invariants=True)
        support = x @ self.weight
        return support + (
            adjacency.to_dense() @ support if self.dense else torch.sparse.mm(adjacency, support)
        )


class EdgeUpdate(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.net = mlp(2 * inputs + EDGE_FEATURES, HIDDEN)

    def forward(self, source, destination, edge_attr, u, batch):
        return self.net(torch.cat([source, destination, edge_attr], 1))


class NodeUpdate(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.net = mlp(inputs + HIDDEN, outputs)

    def forward(self, x, edge_index, edge_attr, u, batch):
        return self.net(torch.cat([x, scatter(edge_attr, edge_index[1], 0, x.size(0), "mean")], 1))


class Meta(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.block = gnn.MetaLayer(EdgeUpdate(inputs), NodeUpdate(inputs, outputs))

    def forward(self, x, edge_index, edge_attr):
        return self.block(x, edge_index, edge_attr)[0]


class Linear(nn.Module):
    """A linear map, then a layer that keeps its width."""

    def __init__(self, inputs, outputs, layer):
        super().__init__()
        self.linear, self.layer = nn.Linear(inputs, outputs), layer

    def forward(self, x, edge_index):
        return self.layer(self.linear(x), edge_index)


def pna(inputs, outputs):
    aggregators, scalers = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
    return gnn.PNAConv(inputs, outputs, aggregators, scalers, deg=torch.tensor([1, 4, 6, 3]))


# name -> (constructor, the attribute that the layer takes after edge_index)
LAYERS = {
    "GCN": (gnn.GCNConv, None),
    "GCN cached": (lambda i, o: gnn.GCNConv(i, o, cached=True), None),
    "GCN edge_weight": (gnn.GCNConv, "edge_weight"),
    "GCN improved": (lambda i, o: gnn.GCNConv(i, o, improved=True), "edge_weight"),
    "GCN target_to_source": (lambda i, o: gnn.GCNConv(i, o, flow="target_to_source"), None),
    "SAGE mean": (gnn.SAGEConv, None),
    "SAGE max": (lambda i, o: gnn.SAGEConv(i, o, aggr="max"), None),
    "SAGE normalised": (lambda i, o: gnn.SAGEConv(i, o, normalize=True), None),
    "GraphConv": (gnn.GraphConv, "edge_weight"),
    "GAT": (lambda i, o: gnn.GATConv(i, o, heads=2, concat=False), None),
    "GAT edge_attr": (lambda i, o: gnn.GATConv(i, o, edge_dim=EDGE_FEATURES), "edge_attr"),
    "GATv2": (lambda i, o: gnn.GATv2Conv(i, o, heads=2, concat=False), None),
    "GIN": (lambda i, o: gnn.GINConv(mlp(i, o), train_eps=True), None),
    "GINE": (lambda i, o: gnn.GINEConv(mlp(i, o), edge_dim=EDGE_FEATURES), "edge_attr"),
    "RGCN": (lambda i, o: gnn.RGCNConv(i, o, 3), "edge_type"),
    "TransformerConv": (lambda i, o: gnn.TransformerConv(i, o, 2, concat=False, beta=True), None),
    "ChebConv": (lambda i, o: gnn.ChebConv(i, o, K=3), None),
    "SGConv": (lambda i, o: gnn.SGConv(i, o, K=2, cached=True), None),
    "APPNP": (lambda i, o: Linear(i, o, gnn.APPNP(K=2, alpha=0.2)), None),
    "ARMA": (lambda i, o: gnn.ARMAConv(i, o, num_stacks=2, num_layers=2), None),
    "GatedGraphConv": (lambda i, o: Linear(i, o, gnn.GatedGraphConv(o, 1)), None),
    "NNConv": (lambda i, o: gnn.NNConv(i, o, mlp(EDGE_FEATURES, i * o), aggr="mean"), "edge_attr"),
    "PNA": (pna, None),
    "DirGNN": (lambda i, o: gnn.DirGNNConv(gnn.GCNConv(i, o)), None),
    "MetaLayer": (Meta, "edge_attr"),
    "index_add": (IndexAdd, None),
    "hand-written attention": (HandAttention, None),
    "sparse.mm": (lambda i, o: Kipf(i, o, dense=False), None),
    "dense adjacency": (lambda i, o: Kipf(i, o, dense=True), None),
}


class Stack(nn.Module):
    def __init__(self, layer="GCN", between=F.relu, finish=None, outputs=CLASSES, features=FEATURES):
        super().__init__()
        make, self.extra = LAYERS[layer]
        self.first, self.second = make(features, HIDDEN), make(HIDDEN, outputs)
        self.between, self.finish = between, finish or nn.Identity()

    def forward(self, data):
        extra = [data[self.extra]] if self.extra else []
        x = self.between(self.first(data.x, data.edge_index, *extra))
        return self.finish(self.second(x, data.edge_index, *extra))


class Plain(Stack):
    def forward(self, x, edge_index):
        return self.finish(self.second(self.between(self.first(x, edge_index)), edge_index))


class Reordered(Stack):
    def forward(self, edge_weight, edge_index, x):
        return self.second(self.first(x, edge_index, edge_weight).relu(), edge_index, edge_weight)


class Sparse(Stack):
    def forward(self, x, adj_t):
        return self.second(self.first(x, adj_t).relu(), adj_t)


class Residual(nn.Module):
    """Applies one layer twice, and adds in place."""

    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)
        self.layer = gnn.GCNConv(HIDDEN, HIDDEN)

    def forward(self, x, edge_index):
        x = self.encode(x)
        for _ in range(2):
            update = self.layer(x, edge_index)
            update += x
            x = update.relu_()
        return self.decode(x)


class Pooled(nn.Module):
    def __init__(self, pool, layer="GCN", norm=None, head=None, outputs=CLASSES):
        super().__init__()
        self.body, self.pool, self.norm = Stack(layer, outputs=HIDDEN), pool, norm
        self.head = head or nn.Linear(HIDDEN, outputs)

    def forward(self, data):
        x = self.body(data)
        x = self.norm(x, data.batch) if self.norm else x
        return self.head(self.pool(x.relu(), data.batch))


class OneGraph(nn.Module):
    """Takes no `batch`, so it cannot tell graphs apart."""

    def __init__(self):
        super().__init__()
        self.body, self.head = Plain(outputs=HIDDEN), nn.Linear(HIDDEN, CLASSES)

    def forward(self, x, edge_index):
        return self.head(self.body(x, edge_index).relu().mean(0))


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms = nn.ModuleList(nn.Embedding(120, HIDDEN) for _ in range(9))
        self.bonds = nn.Embedding(30, HIDDEN)
        self.layers = nn.ModuleList(gnn.GINEConv(mlp(HIDDEN, HIDDEN)) for _ in range(2))
        self.head = nn.Linear(HIDDEN, 1)

    def forward(self, x, edge_index, edge_attr, batch):
        x = sum(embed(x[:, column]) for column, embed in enumerate(self.atoms))
        for layer in self.layers:
            x = layer(x, edge_index, self.bonds(edge_attr).sum(1)).relu()
        return self.head(gnn.global_add_pool(x, batch))


class Featureless(Stack):
    def __init__(self, nodes):
        super().__init__()
        self.embedding = nn.Embedding(nodes, FEATURES)

    def forward(self, edge_index):
        return self.second(self.first(self.embedding.weight, edge_index).relu(), edge_index)


class Link(nn.Module):
    def __init__(self, head=None):
        super().__init__()
        self.encoder, self.head = Plain(outputs=HIDDEN), head

    def forward(self, x, edge_index, edge_label_index):
        z = self.encoder(x, edge_index)
        source, destination = z[edge_label_index[0]], z[edge_label_index[1]]
        if self.head:
            return self.head(torch.cat([source, destination], 1))
        return (source * destination).sum(-1)


class Hetero(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.layers = nn.ModuleList(
            gnn.HeteroConv({kind: gnn.SAGEConv((-1, -1), HIDDEN) for kind in data.edge_types})
            for _ in range(2)
        )
        self.head = nn.Linear(HIDDEN, CLASSES)

    def forward(self, x_dict, edge_index_dict):
        for layer in self.layers:
            x_dict = {kind: x.relu() for kind, x in layer(x_dict, edge_index_dict).items()}
        return self.head(x_dict["paper"])


class TwoSage(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = gnn.SAGEConv((-1, -1), HIDDEN), gnn.SAGEConv((-1, -1), CLASSES)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)
