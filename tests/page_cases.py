"""Small cases of every kind that the page shows. Each model is plain enough to be its own oracle."""

import networkx as nx
import torch
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN, GraphConv, SAGEConv, global_add_pool
from torch_geometric.utils import from_networkx, to_dense_adj

import glassgraph as gg

ASSAYS = [f"assay {letter}" for letter in "ABCDEFGHIJKL"]


def seeded(make):
    def made(*arguments, **keywords):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return make(*arguments, **keywords)

    return made


def network(nodes=12, seed=0, **attributes):
    edges = from_networkx(nx.connected_watts_strogatz_graph(nodes, 3, 0.4, seed=seed)).edge_index
    return Data(x=torch.randn(nodes, 3), edge_index=edges, **attributes)


def with_gaps(values):
    return values.float().masked_fill(torch.rand(values.shape) < 0.25, torch.nan)


class Pooled(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.conv, self.head = GraphConv(3, 8), nn.Linear(8, columns)

    def forward(self, x, edge_index, batch):
        return self.head(global_add_pool(self.conv(x, edge_index).relu(), batch)) / 3


@seeded
def assays(names=ASSAYS, name="assays"):
    graphs = [network(7, seed, y=with_gaps(torch.rand(1, 12) < 0.4)) for seed in range(30)]
    return gg.Case(Pooled(12).eval(), graphs, "graph_multilabel", class_names=names, name=name)


@seeded
def proteins():
    graphs = [network(20, seed, y=(torch.rand(20, 121) < 0.3).float()) for seed in range(3)]
    return gg.Case(GCN(3, 8, 2, 121).eval(), graphs, "node_multilabel", name="proteins")


@seeded
def properties():
    graphs = [network(7, seed, y=with_gaps(torch.randn(1, 3))) for seed in range(30)]
    names = ["gap", "dipole", "heat"]
    return gg.Case(Pooled(3).eval(), graphs, "graph_regression", class_names=names, name="properties")


class Described(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.extra = GraphConv(4, 1), nn.Linear(2, 1)

    def forward(self, x, charge, edge_index, batch, totals):
        states = self.conv(torch.cat([x, charge.unsqueeze(1)], 1), edge_index)
        return global_add_pool(states, batch) + self.extra(totals)


@seeded
def described():
    graphs = [
        network(7, seed, charge=torch.randn(7), totals=torch.tensor([[180.0 + seed, 63.0]]))
        for seed in range(4)
    ]
    names = {"feature_names": ["size", "age", "depth"], "graph_feature_names": ["weight", "area"]}
    return gg.Case(Described().eval(), graphs, "graph_regression", name="described", **names)


class Payments(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = SAGEConv(3, 4), nn.Linear(10, 2)

    def forward(self, x, edge_index, edge_attr):
        states = self.conv(x, edge_index).relu()
        return self.head(torch.cat([states[edge_index[0]], states[edge_index[1]], edge_attr], 1))


def accounts():
    """Edges 0, 1 and 2 all join accounts 0 and 1."""
    edges = torch.tensor([[0, 0, 1, 2, 3, 4, 5, 2, 4], [1, 1, 0, 1, 0, 2, 3, 5, 1]])
    return Data(x=torch.randn(6, 3), edge_index=edges, edge_attr=torch.randn(9, 2), y=torch.arange(9) % 2)


@seeded
def payments(listed=False):
    names = {"class_names": ["fair", "fraud"], "edge_feature_names": ["amount", "hour"]}
    if listed:
        return gg.Case(
            Payments().eval(), [accounts(), accounts()], "edge_classification", name="banks", **names
        )
    people = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo"]
    return gg.Case(
        Payments().eval(), accounts(), "edge_classification", name="payments", node_names=people, **names
    )


class Ratings(nn.Module):
    def __init__(self):
        super().__init__()
        self.rates, self.knows, self.head = SAGEConv((3, 2), 4), SAGEConv(3, 4), nn.Linear(4, 1)

    def forward(self, x_dict, edge_index_dict):
        rated = edge_index_dict["user", "rates", "film"]
        users = self.knows(x_dict["user"], edge_index_dict["user", "knows", "user"])
        films = self.rates((x_dict["user"], x_dict["film"]), rated)
        return self.head(users[rated[0]] + films[rated[1]])


@seeded
def ratings():
    data = HeteroData()
    data["user"].x, data["film"].x = torch.randn(5, 3), torch.randn(3, 2)
    data["user", "knows", "user"].edge_index = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]])
    data["user", "rates", "film"].edge_index = torch.tensor([[0, 1, 1, 2, 3, 4], [0, 0, 1, 1, 2, 2]])
    data["user", "rates", "film"].edge_label = torch.rand(6)
    return gg.Case(Ratings().eval(), data, "edge_regression", name="ratings")


class Related(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relation = SAGEConv(3, 4), nn.Embedding(2, 4)

    def forward(self, x, edge_index, edge_label_index, edge_label_type):
        source, destination = self.conv(x, edge_index)[edge_label_index]
        return (source * self.relation(edge_label_type) * destination).sum(1)


@seeded
def relations(listed=False):
    """The pair 0, 5 is listed twice, with two relations."""

    def graph(seed):
        links = torch.tensor([[0, 0, 2], [5, 5, 7]])
        labels = {"edge_label_type": torch.tensor([0, 1, 1]), "edge_label": torch.tensor([1.0, 0, 1])}
        return network(10, seed, edge_label_index=links, **labels)

    data, name = ([graph(0), graph(1)], "worlds") if listed else (graph(0), "relations")
    return gg.Case(Related().eval(), data, "link_classification", name=name)


class Matrix(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 6), nn.Linear(6, 3)

    def forward(self, x, adj):
        return adj @ self.second((adj @ self.first(x)).relu())


@seeded
def matrix(sparse=False):
    graph = network()
    adj = (to_dense_adj(graph.edge_index)[0] + torch.eye(12)) / 3
    data = Data(x=graph.x, adj=adj.to_sparse() if sparse else adj, y=torch.arange(12) % 3)
    return gg.Case(Matrix().eval(), data, "node_classification", name="sparse" if sparse else "matrix")


class Nearby(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GraphConv(3, 1)

    def forward(self, x, pos, batch):
        near = (
            (torch.cdist(pos, pos) < 1.8) & (batch[:, None] == batch) & ~torch.eye(len(x), dtype=torch.bool)
        )
        return global_add_pool(self.conv(x, near.nonzero().T), batch)


class Nearest(Nearby):
    def forward(self, x, pos, batch):
        distances = torch.cdist(pos, pos) + 1e6 * (
            (batch[:, None] != batch) | torch.eye(len(x), dtype=torch.bool)
        )
        return global_add_pool(self.conv(x, torch.stack([distances.argmin(1), torch.arange(len(x))])), batch)


@seeded
def clouds(model=Nearby):
    graphs = [Data(x=torch.randn(8, 3), pos=torch.randn(8, 3)) for _ in range(4)]
    return gg.Case(model().eval(), graphs, "graph_regression", name="clouds")
