"""Each way in which a feature value decides something is seen, and makes masks run the model itself."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from strangers import EDGES, NODES, around, check_gradient, check_masking, opened
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GraphConv


def overwritten(h, edges):
    h, strong = h.clone(), h > 0.3
    h[strong] = h[strong] * 3
    return h


def written_to_integers(h, edges):
    steps = torch.zeros(NODES, 2, dtype=torch.long)
    steps[:, 0] = h[:, 0].detach() * 3
    return h * steps[:, :1]


def logged(h, edges):
    h.detach().numpy().copy()
    h = h.clone()
    h[0] = 0.5
    return h * torch.tensor(2.0)


DECISIONS = {
    "a mask picks edges": lambda h, e: (h, e[:, (h[e[0]] * h[e[1]]).sum(1) > 0]),
    "a mask picks from a constant": lambda h, e: h * torch.arange(1.0, 8)[h[:, 0] > 0].sum(),
    "masked_select of edges": lambda h, e: (h, e.masked_select(h[e[0], 1] > 0).view(2, -1)),
    "a mask picks what is overwritten": overwritten,
    "the length of nonzero": lambda h, e: h * len((h > 0).nonzero()),
    "the length of where": lambda h, e: h * len(torch.where(h > 0)[0]),
    "the length of unique": lambda h, e: h * len((h.detach() * 2).round().unique()),
    "the length of bincount": lambda h, e: h * len((h.abs() * 5).long().flatten().bincount()),
    "item": lambda h, e: h / h.abs().max().item(),
    "if": lambda h, e: h.relu() if h[:, 1].sum() > h[:, 0].sum() else -h,
    "equal": lambda h, e: h * (2 if torch.equal(h[0] > 0, h[1] > 0) else 1),
    "argmax": lambda h, e: h * F.one_hot(h.argmax(1), 6),
    "topk": lambda h, e: h.gather(1, h.topk(2).indices),
    "argsort": lambda h, e: h[h[:, 0].argsort()],
    "bucketize": lambda h, e: h * torch.bucketize(h.detach(), torch.tensor([-0.5, 0.0, 0.5])),
    "a count": lambda h, e: h * (h > 0).sum(),
    "a write to integers": written_to_integers,
    "a mask as a list": lambda h, e: h * sum((h[:, 0] > 0).tolist()),
    "integers as a list": lambda h, e: h * (1 + sum(h.argmax(1).tolist())),
    "edges chosen in NumPy": lambda h, e: (
        h,
        e[:, torch.from_numpy(np.argsort(h.detach().numpy()[e[0], 0], kind="stable")[:8])],
    ),
    "a tensor of tensors": lambda h, e: h * torch.tensor([h[2, 0] > 0, h[1, 1] > 0, h[3, 2] > 0]).sum(),
    "a legacy tensor of tensors": lambda h, e: h * torch.LongTensor([row.argmax() for row in h]).sum(),
    "an index that is a list": lambda h, e: h[:, [row.argmax() for row in h[:6]]],
    "a copy for a plot": logged,
}


@pytest.mark.parametrize("name", DECISIONS)
def test_a_decision_is_held_for_gradients_and_made_anew_for_masks(name):
    model = around(DECISIONS[name])
    case = opened(model)
    assert case.field(2).trace.stand_in is not None
    check_gradient(case, model)
    check_masking(case, model)


def filled(h, edges):
    h = h.clone()
    h[h < 0.1] = -1.0
    return h


@pytest.mark.parametrize(
    "middle",
    [filled, lambda h, e: torch.where(h > 0, h, h * 0.1), lambda h, e: h * h.max(1, keepdim=True).values],
)
def test_a_choice_that_the_tape_can_make_is_no_decision(middle):
    model = around(middle)
    case = opened(model)
    assert case.field(2).trace.stand_in is None
    check_masking(case, model)


@pytest.mark.parametrize(
    ("middle", "way"),
    [
        (lambda h, e: h + torch.from_numpy(np.tanh(h.detach().numpy())), "in NumPy"),
        (
            lambda h, e: h + torch.tensor([[abs(number) for number in row] for row in h.tolist()]),
            "on Python lists",
        ),
    ],
)
def test_real_numbers_that_come_back_have_no_derivative(middle, way):
    model = around(middle)
    case = opened(model)
    assert way in case.methods()["lrp"]
    check_masking(case, model)


class Categories(nn.Module):
    def __init__(self, encode):
        super().__init__()
        self.table, self.conv, self.encode = nn.Embedding(4, 4), GraphConv(4, 2), encode

    def forward(self, x, edge_index):
        return self.conv(self.encode(self.table, x.long()[:, 0]), edge_index)


@pytest.mark.parametrize(
    ("encode", "decides"),
    [
        (lambda table, kinds: table(kinds + 1), False),
        (lambda table, kinds: F.one_hot(kinds, 4).float(), False),
        (lambda table, kinds: table.weight[kinds], True),
        (lambda table, kinds: table(kinds) * (kinds == 0)[:, None], True),
        (lambda table, kinds: table(kinds) * len(kinds.unique()), True),
        (lambda table, kinds: table(kinds) * max(kinds.tolist()), True),
    ],
)
def test_a_category_stored_as_a_real_number_is_exempt_only_while_it_is_embedded(encode, decides):
    data = Data(x=torch.tensor([[0.0], [1], [1], [2], [0], [1], [0]]), edge_index=EDGES)
    model = Categories(encode)
    case = opened(model, data)
    assert (case.field(2).trace.stand_in is not None) == decides
    if decides:
        check_masking(case, model, data)


class CategoryAndNumber(Categories):
    def forward(self, x, edge_index):
        h = self.table(x[:, 0].long()) + x[:, 1:]
        return self.conv(h, edge_index[:, h[edge_index[0], 0] > -0.5])


def test_real_columns_beside_a_category_are_masked_where_the_model_runs_itself():
    torch.manual_seed(0)
    data = Data(x=torch.cat([torch.randint(4, (NODES, 1)), torch.randn(NODES, 1)], 1), edge_index=EDGES)
    model = CategoryAndNumber(None)
    check_masking(opened(model, data), model, data)
