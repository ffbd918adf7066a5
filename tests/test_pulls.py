"""The derivative of each kind of step, against autograd on the model itself."""

import pytest
import torch
from oracles import close, on_nodes
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.utils import scatter, softmax

import glassgraph as gg

NODES, WIDTH = 12, 6
STEPS = {
    "exp": lambda h, _: h.exp(),
    "sqrt": lambda h, _: (h * h + 1).sqrt(),
    "sigmoid": lambda h, _: h.sigmoid(),
    "tanh": lambda h, _: h.tanh(),
    "silu": lambda h, _: F.silu(h),
    "gelu": lambda h, _: F.gelu(h) + F.gelu(h, approximate="tanh"),
    "leaky_relu": lambda h, _: F.leaky_relu(h, 0.3) + F.leaky_relu(h.clone(), 0.1, inplace=True),
    "elu": lambda h, _: F.elu(h, 0.7) + F.selu(h) + F.celu(h, 2.0),
    "divide": lambda h, _: h / (2 + h.sum(1, keepdim=True).tanh()),
    "mean": lambda h, _: h * h.view(-1, 2, 3).mean((1, 2)).unsqueeze(1) * h.mean(),
    "where": lambda h, _: torch.where(h > 0, h * h, h[:, :1]).masked_fill(h < -0.5, 2.0),
    "slice and join": lambda h, _: torch.cat([h[:, 1::2], h[:, :2] * h[:, 4:], h[:, 3, None]], 1),
    "permute": lambda h, _: h.view(-1, 1, 2, 3).permute(0, 3, 1, 2).reshape(-1, WIDTH),
    "expand": lambda h, _: h[:, :1].expand(-1, WIDTH) * h,
    "matmul": lambda h, _: (h.view(-1, 3, 2) @ (h.view(-1, 2, 3) @ h.view(-1, 3, 2))).flatten(1),
    "varying weights": lambda h, _: F.linear(h, h[:WIDTH]),
    "cast": lambda h, _: h.float().double(),
    "maximum": lambda h, _: h.amax(1, keepdim=True) * torch.minimum(h, h.flip(1)),
    "scatter max": lambda h, edges: scatter(h[edges[0]], edges[1], dim_size=NODES, reduce="max"),
    "edge softmax": lambda h, edges: scatter(
        softmax(h[edges[0]], edges[1]) * h[edges[0]], edges[1], 0, NODES
    ),
    "by autograd": lambda h, _: h.sin().cumsum(1) * h.softmax(1) + torch.atan2(h, h.roll(1, 1)),
}


class Stepping(torch.nn.Module):
    def __init__(self, step, features):
        super().__init__()
        self.step, self.first, self.last = step, torch.nn.Linear(features, WIDTH), torch.nn.Linear(WIDTH, 2)

    def forward(self, x, edge_index):
        states = self.step(self.first(x), edge_index)
        return self.last(scatter(states[edge_index[0]], edge_index[1], dim_size=NODES) + states)


def compare(step, x, method, expected):
    model = Stepping(step, x.size(1)).double()
    data = Data(x=x, edge_index=torch.randint(NODES, (2, 30)).unique(dim=1))
    case = gg.Case(model, data, "node_regression")
    for node, result in enumerate(case.explain_many(range(NODES), method, target=1)):
        [slope] = torch.autograd.grad(model(x.requires_grad_(), data.edge_index)[node, 1], x)
        close(on_nodes(result, NODES, "feature_scores"), expected(x.detach(), slope), 1e-6)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_has_autograds_derivative(name):
    torch.manual_seed(0)
    compare(STEPS[name], torch.randn(NODES, 4).double(), "sensitivity", lambda _, slope: slope)


@pytest.mark.parametrize("density", [0, 0.02, 0.1])
def test_so_has_the_projection_of_sparse_features_even_where_there_are_none(density):
    torch.manual_seed(0)
    x = torch.randn(NODES, 40).double() * (torch.rand(NODES, 40) < density)
    compare(STEPS["tanh"], x, "gradient_x_input", torch.mul)
