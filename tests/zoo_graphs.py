"""Small random graphs with every awkward kind of edge."""

import torch
from torch_geometric.data import Data, HeteroData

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
