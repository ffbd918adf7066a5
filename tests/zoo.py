"""Each architecture with a small graph to run on."""

from dataclasses import dataclass, field

import torch
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles, to_torch_csr_tensor
from zoo_graphs import CLASSES, EDGE_FEATURES, FEATURES, HIDDEN, hetero_graph, random_graph, random_graphs
from zoo_models import (
    LAYERS,
    Embedded,
    Featureless,
    Hetero,
    Link,
    OneGraph,
    Plain,
    Pooled,
    Reordered,
    Residual,
    Sparse,
    Stack,
    TwoSage,
    mlp,
)

import glassgraph as gg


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

    def double(self):
        self.model.double()
        for graph in self.data if isinstance(self.data, list) else [self.data]:
            graph.apply(lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)
        return self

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
