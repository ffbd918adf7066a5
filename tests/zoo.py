"""Models as their authors write them, from stock PyG, each with a small graph to run on."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import degree, from_smiles, scatter, softmax, to_torch_csr_tensor

import glassgraph as gg

FEATURES, EDGE_FEATURES, HIDDEN, CLASSES = 6, 3, 8, 3


def random_graph(nodes=24, edges=48, seed=0, features=FEATURES, undirected=False):
    """Directed and unsorted, with a repeated edge, a self-loop and an isolated last node."""
    generator = torch.Generator().manual_seed(seed)
    edge_index = torch.randint(max(nodes - 1, 1), (2, edges), generator=generator)
    if edges > 2:
        edge_index[:, 1] = edge_index[:, 0]
        edge_index[1, 2] = edge_index[0, 2]
    if undirected:
        edge_index = edge_index[:, edge_index[0] < edge_index[1]].unique(dim=1)
        edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    edges = edge_index.size(1)
    return Data(
        x=torch.randn(nodes, features, generator=generator),
        edge_index=edge_index,
        edge_attr=torch.randn(edges, EDGE_FEATURES, generator=generator),
        edge_weight=torch.rand(edges, generator=generator) + 0.5,
        edge_type=torch.randint(3, (edges,), generator=generator),
        y=torch.randint(CLASSES, (nodes,), generator=generator),
    )


def random_graphs(count=6):
    graphs = [random_graph(7 + seed, 14 + 2 * seed, seed) for seed in range(count)]
    for position, graph in enumerate(graphs):
        graph.y = torch.tensor([position % CLASSES])
    return graphs


def hetero_graph():
    generator = torch.Generator().manual_seed(0)
    data = HeteroData()
    data["author"].x = torch.randn(9, 4, generator=generator)
    data["paper"].x = torch.randn(14, FEATURES, generator=generator)
    data["paper"].y = torch.randint(CLASSES, (14,), generator=generator)
    writes = torch.stack([torch.randint(n, (24,), generator=generator) for n in (9, 14)])
    data["author", "writes", "paper"].edge_index = writes
    data["paper", "by", "author"].edge_index = writes.flip(0)
    data["paper", "cites", "paper"].edge_index = torch.randint(14, (2, 20), generator=generator)
    return data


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


@dataclass
class Specimen:
    """A model, its data, and `call`: the model's logits, computed without Glassgraph."""

    model: nn.Module
    data: object
    call: object = lambda model, data: model(data)
    task: str = "node_classification"
    index: object = 3
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        with torch.no_grad():
            if any(map(nn.parameter.is_lazy, self.model.parameters())):
                self.logits()
            for name, parameter in self.model.named_parameters():
                if name.endswith("bias"):
                    parameter.add_(torch.randn_like(parameter) / 10)
            self.logits()  # fills the layers' caches, as training would

    def case(self):
        return gg.Case(self.model, self.data, task=self.task, **self.options)

    def graph(self):
        return (
            Batch.from_data_list([self.data[self.index]])
            if isinstance(self.data, list)
            else self.data.clone()
        )

    def logits(self, graph=None):
        was_training = self.model.training
        out = self.call(self.model.eval(), self.graph() if graph is None else graph)
        self.model.train(was_training)
        if self.task.startswith("node"):
            out = out[self.index[1] if isinstance(self.index, tuple) else self.index]
        return out.flatten()


def plain(model, data):
    return model(data.x, data.edge_index)


def before_finish(model, data):
    return model.second(model.first(data.x, data.edge_index).relu(), data.edge_index)


def around(between):
    return lambda: Specimen(Plain(between=between()), random_graph(), plain)


def finished(finish, outputs=CLASSES, **options):
    return lambda: Specimen(Plain(finish=finish, outputs=outputs), random_graph(), before_finish, **options)


def pooled(make, task="graph_classification"):
    return lambda: Specimen(make(), random_graphs(), task=task)


def trained_batch_norm():
    norm = nn.BatchNorm1d(HIDDEN)
    norm(torch.randn(20, HIDDEN) * 2 + 1)
    return nn.Sequential(norm, nn.ReLU())


def sparse_adjacency(layer):
    data = random_graph(undirected=True)
    adj_t = to_torch_csr_tensor(data.edge_index.flip(0), size=data.num_nodes)
    return Specimen(Sparse(layer), Data(x=data.x, adj_t=adj_t, y=data.y), lambda m, d: m(d.x, d.adj_t))


def double():
    data = random_graph()
    data.x = data.x.double()
    return Specimen(Plain().double(), data, plain)


def molecules():
    smiles = ["CCO", "c1ccccc1O", "C", "CC(=O)Oc1ccccc1C(=O)O", "[Na+].[Cl-]"]
    graphs = [from_smiles(text) for text in smiles]
    for position, graph in enumerate(graphs):
        graph.y = torch.tensor([float(position)])
    return graphs


def link(task, head=None):
    data = random_graph()
    data.edge_label_index = torch.tensor([[3, 1, 7, 9], [5, 2, 8, 4]])
    data.edge_label = torch.tensor([1.0, 0, 1, 0])

    def call(model, data):
        return model(data.x, data.edge_index, torch.tensor([[4], [11]]))

    return Specimen(Link(head), data, call, task, index=(4, 11))


def hetero(make, pick):
    data = hetero_graph()
    return Specimen(make(data), data, lambda m, d: pick(m(d.x_dict, d.edge_index_dict)), index=("paper", 3))


def whole_molecule(model, data):
    return model(data.x, data.edge_index, data.edge_attr, data.batch)


SPECIMENS = {
    **{name: lambda name=name: Specimen(Stack(name), random_graph()) for name in LAYERS},
    "AttentiveFP": lambda: Specimen(
        gnn.AttentiveFP(FEATURES, HIDDEN, 1, EDGE_FEATURES, num_layers=2, num_timesteps=2),
        random_graphs(),
        whole_molecule,
        "graph_regression",
    ),
    "in-place ReLU": around(lambda: nn.ReLU(inplace=True)),
    "ELU": around(nn.ELU),
    "GELU": around(nn.GELU),
    "PReLU": around(nn.PReLU),
    "tanh": around(lambda: torch.tanh),
    "sigmoid": around(lambda: torch.sigmoid),
    "batch norm": around(trained_batch_norm),
    "layer norm": around(lambda: nn.Sequential(nn.LayerNorm(HIDDEN), nn.ReLU())),
    "PyG layer norm": around(lambda: nn.Sequential(gnn.LayerNorm(HIDDEN), nn.ReLU())),
    "graph norm": around(lambda: nn.Sequential(gnn.GraphNorm(HIDDEN), nn.ReLU())),
    "dropout in train mode": around(lambda: nn.Sequential(nn.ReLU(), nn.Dropout(0.5))),
    "residual, one layer twice": lambda: Specimen(Residual(), random_graph(), plain),
    **{
        f"jumping knowledge {mode}": lambda mode=mode: Specimen(
            gnn.GCN(FEATURES, HIDDEN, 2, CLASSES, jk=mode),
            random_graph(),
            lambda m, d: m(d.x, d.edge_index, d.edge_weight),
        )
        for mode in ("cat", "max", "lstm")
    },
    "sum pooling": pooled(lambda: Pooled(gnn.global_add_pool)),
    "mean pooling": pooled(lambda: Pooled(gnn.global_mean_pool)),
    "max pooling": pooled(lambda: Pooled(gnn.global_max_pool)),
    "attention pooling": pooled(lambda: Pooled(gnn.AttentionalAggregation(nn.Linear(HIDDEN, 1)))),
    "graph norm by batch": pooled(lambda: Pooled(gnn.global_add_pool, norm=gnn.GraphNorm(HIDDEN))),
    "MLP head": pooled(lambda: Pooled(gnn.global_add_pool, "GIN", head=mlp(HIDDEN, 2)), "graph_regression"),
    "no batch argument": lambda: Specimen(OneGraph(), random_graphs(), plain, "graph_classification"),
    "integer features": lambda: Specimen(Embedded(), molecules(), whole_molecule, "graph_regression"),
    "node embedding": lambda: Specimen(
        Featureless(24),
        Data(edge_index=random_graph().edge_index, num_nodes=24),
        lambda m, d: m(d.edge_index),
    ),
    "float64": double,
    "arguments reordered": lambda: Specimen(
        Reordered(), random_graph(), lambda m, d: m(d.edge_weight, d.edge_index, d.x)
    ),
    "adj_t GCN": lambda: sparse_adjacency("GCN"),
    "adj_t SAGE": lambda: sparse_adjacency("SAGE mean"),
    "log-softmax": finished(nn.LogSoftmax(-1)),
    "probabilities": finished(nn.Softmax(1)),
    "binary logit": finished(lambda out: out.squeeze(-1), outputs=1),
    "binary probability": finished(lambda out: out.sigmoid().view(-1), outputs=1),
    "several regression values": finished(None, task="node_regression"),
    "tuple": finished(lambda out: (out.mean(), out), options={"output": 1}),
    "link classification": lambda: link("link_classification"),
    "link regression": lambda: link("link_regression", mlp(2 * HIDDEN, 1)),
    "HeteroConv": lambda: hetero(Hetero, lambda out: out),
    "to_hetero": lambda: hetero(
        lambda data: gnn.to_hetero(TwoSage(), data.metadata()), lambda out: out["paper"]
    ),
    "isolated node": lambda: Specimen(Plain(), random_graph(), plain, index=23),
    "no edges": lambda: Specimen(Plain(), random_graph(edges=0), plain),
}


def specimen(name, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return SPECIMENS[name]()
