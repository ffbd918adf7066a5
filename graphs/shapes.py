"""BA-Shapes (Ying et al. 2019): houses of five nodes, each hung on a Barabási–Albert graph.

A node's class is its place in a house, so the true cause is its own house. The features say nothing.
"""

import random

import torch
from torch_geometric.data import Data

from .graph_set import GraphSet
from .splits import node_masks

_HOUSE = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)]
_PLACES = [1, 1, 2, 2, 3]


def generate_shapes(base: int = 300, houses: int = 80, seed: int = 0) -> GraphSet:
    import networkx as nx

    chance = random.Random(seed)
    firsts = range(base, base + houses * len(_PLACES), len(_PLACES))
    others = [
        *nx.barabasi_albert_graph(base, 5, seed=chance).edges,
        *zip(chance.sample(range(base), houses), firsts, strict=True),
    ]
    walls = [(first + a, first + b) for first in firsts for a, b in _HOUSE]
    pairs = torch.tensor(others + walls).T
    labels = torch.tensor([0] * base + _PLACES * houses)
    data = Data(
        x=torch.ones(len(labels), 1),
        edge_index=torch.cat([pairs, pairs.flip(0)], dim=1),
        y=labels,
        node_truth=labels > 0,
        edge_truth=(torch.arange(pairs.size(1)) >= len(others)).repeat(2),
        **node_masks(labels, train_per_class=houses // 2, validation=len(labels) // 5),
    )
    return GraphSet(data, class_names=["Outside", "Eaves", "Floor", "Roof"], feature_names=["constant"])
