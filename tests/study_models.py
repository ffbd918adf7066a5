"""A user's own small models for the verdicts and studies, with the plain ways to run them."""

import networkx as nx
import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_add_pool
from torch_geometric.utils import from_networkx, k_hop_subgraph, subgraph, to_undirected

import glassgraph as gg

CLASSES = 3


class OwnGCN(nn.Module):
    def __init__(self, features, outputs, bias=False):
        super().__init__()
        self.first, self.second = GCNConv(features, 8, bias=bias), GCNConv(8, outputs, bias=bias)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Weighed(nn.Module):
    """A graph's output is the sum of its nodes' first features, so every true share is known."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 1, bias=False)
        self.head.weight.data = torch.tensor([[1.0, 0.0]])

    def forward(self, x, batch=None):
        return self.head(global_add_pool(x, batch))


def communities(seed=0):
    """Three groups of 15 nodes, each with four features that are mostly its own."""
    generator = torch.Generator().manual_seed(seed)
    pairs = list(nx.planted_partition_graph(CLASSES, 15, 0.18, 0.02, seed=seed).edges)
    y = torch.arange(CLASSES).repeat_interleave(15)
    x = torch.rand(45, 12, generator=generator) * (1 + 2 * (torch.arange(12) // 4 == y[:, None]))
    return Data(x=x, edge_index=to_undirected(torch.tensor(pairs).T), y=y, test_mask=torch.arange(45) % 3 > 0)


def trained_case(**names):
    data = communities()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = OwnGCN(12, CLASSES)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(data.x, data.edge_index), data.y).backward()
        optimiser.step()
    return gg.Case(model.requires_grad_(False), data, "node_classification", **names)


def path_graph(shares, **attributes):
    x = torch.stack([torch.as_tensor(shares, dtype=torch.float32), torch.ones(len(shares))], dim=1)
    return Data(x=x, edge_index=from_networkx(nx.path_graph(len(shares))).edge_index, **attributes)


def group(case, node):
    return k_hop_subgraph(node, 2, case.data.edge_index, num_nodes=case.data.num_nodes)[0]


def outputs_without(case, node, gone, removal="mask"):
    """The model itself on the whole graph. The explained node cannot be deleted, only masked."""
    data, gone = case.data, torch.as_tensor(np.array(gone), dtype=torch.long)
    x, edge_index = data.x.index_fill(0, gone, 0), data.edge_index
    if removal == "delete":
        staying = torch.ones(data.num_nodes, dtype=torch.bool).index_fill(0, gone[gone != node], False)
        edge_index = subgraph(staying, edge_index)[0]
    return case.model(x, edge_index)[node]


def relevance(model, data, node, target):
    """Gradient × input on the whole graph, which is LRP-0 on a ReLU network."""
    x = data.x.clone().requires_grad_()
    return (x * torch.autograd.grad(model(x, data.edge_index)[node, target], x)[0]).detach()
