"""A small network around any function, and a comparison of every method with the unmodified model."""

import torch
from every_method import QUICK, scores_of
from oracles import close, on_nodes
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GraphConv

import glassgraph as gg

NODES, WIDTH, NODE = 7, 6, 2
EDGES = torch.tensor([[0, 1, 1, 2, 3, 2, 4, 5, 6, 3, 0, 5], [1, 0, 2, 1, 2, 3, 3, 4, 5, 6, 2, 2]])


class Around(nn.Module):
    """`middle` is given the hidden states and the edges, and returns states or else both."""

    def __init__(self, middle, width=WIDTH):
        super().__init__()
        self.first, self.middle, self.last = GraphConv(4, WIDTH), middle, GraphConv(width, 2)

    def forward(self, x, edge_index):
        h = self.first(x, edge_index)
        result = self.middle(h) if isinstance(self.middle, nn.Module) else self.middle(h, edge_index)
        return self.last(*result) if isinstance(result, tuple) else self.last(result, edge_index)


def graph():
    return Data(x=torch.randn(NODES, 4, generator=torch.Generator().manual_seed(1)), edge_index=EDGES)


def around(middle):
    torch.manual_seed(0)
    with torch.no_grad():
        h = torch.randn(NODES, WIDTH)
        result = middle(h) if isinstance(middle, nn.Module) else middle(h, EDGES)
    return Around(middle, (result[0] if isinstance(result, tuple) else result).size(1)).eval()


def opened(model, data=None):
    return gg.Case(model, graph() if data is None else data, "node_regression")


def check_gradient(case, model, data=None, tolerance=1e-3):
    data = graph() if data is None else data
    x = data.x.clone().requires_grad_()
    [slope] = torch.autograd.grad(model(x * 1, data.edge_index)[NODE, 0], x)
    close(on_nodes(case.explain(NODE, "sensitivity", target=0), NODES, "feature_scores"), slope, tolerance)


@torch.no_grad()
def check_masking(case, model, data=None, tolerance=1e-3):
    data = graph() if data is None else data
    whole = model(data.x.clone(), data.edge_index)[NODE]
    close(case.predict(NODE), whole, tolerance)
    masked = [model(data.x * (torch.arange(NODES) != n)[:, None], data.edge_index) for n in range(NODES)]
    drops = whole[0].double() - torch.stack(masked)[:, NODE, 0].double()
    close(on_nodes(case.explain(NODE, "occlusion", target=0), NODES), drops, tolerance)


def check_relevance(case, **settings):
    result = case.explain(NODE, "lrp", target=0, **settings)
    close(float(result.node_scores.sum()) + result.absorbed, result.output, 1e-3)


def run_methods(case, index=NODE, only=None):
    """Each method that claims to apply gives finite scores."""
    for method, reason in case.methods().items():
        if not reason and (only is None or method in only):
            scores = scores_of(case.explain(index, method, **QUICK.get(method, {})))
            assert scores and all(values.isfinite().all() for values in scores.values()), method
