"""A write in place is seen by every tensor that shares the memory, and by no constant on the tape."""

import pytest
import torch
from oracles import close, on_nodes
from strangers import NODE, NODES, around, check_gradient, check_masking, check_relevance, opened


def earlier_view(h, edges):
    left = h[:, :3]
    h.relu_()
    return torch.cat([left * 2, h[:, 3:]], 1)


def sibling_views(h, edges):
    left, middle = h[:, :4], h[:, 2:5]
    middle.mul_(3)
    return torch.cat([left, h[:, 4:]], 1)


def view_of_a_constant(h, edges):
    buffer = torch.ones(len(h), 8)
    window = buffer[:, 1:7]
    buffer[:, 2:8] = h
    return window


def constant_reused(h, edges):
    factor = torch.full((6,), 2.0)
    part, h = factor[:], h * factor
    part.add_(1)
    weight = torch.eye(6)
    h = (h * factor) @ weight
    weight.t().mul_(5)
    return h


def mask_reused(h, edges):
    keep = edges[0] != 1
    chosen = edges[:, keep]
    keep &= edges[0] != 3
    return h, chosen


def row_by_row(h, edges):
    out = torch.zeros_like(h)
    for node in range(len(h)):
        out[node] = h[node].tanh() + h[node - 1]
    return out


def replaced_data(h, edges):
    other = h * 1
    other.data = h.data * 3
    return other


def mask_written(h, edges):
    mask = torch.ones_like(h, dtype=torch.bool)
    mask[:, :2] = h[:, :2] > 0
    return h * mask


def through(write):
    def middle(h, edges):
        h = h.clone()
        write(h)
        return h

    return middle


WRITES = {
    "a view taken earlier": earlier_view,
    "overlapping views": sibling_views,
    "a view of a constant": view_of_a_constant,
    "a constant that changes later": constant_reused,
    "a mask that changes later": mask_reused,
    "row by row": row_by_row,
    "a mask": mask_written,
    "t": through(lambda h: h.t()[1].mul_(3)),
    "permute": through(lambda h: h.view(-1, 2, 3).permute(2, 0, 1)[1:].relu_()),
    "narrow": through(lambda h: h.narrow(0, 1, 3).mul_(-2)),
    "reshape": through(lambda h: h.reshape(-1)[4:17].mul_(2)),
    "diagonal": through(lambda h: h.diagonal().mul_(4)),
    "fill_diagonal": through(lambda h: h.fill_diagonal_(0.5)),
    "zero": through(lambda h: h[::2, 1::2].zero_()),
    "another type": through(lambda h: h[:, :2].copy_(h[:, 2:4].double() * 2)),
    "shape in place": through(lambda h: h.unsqueeze_(0).mul_(2).squeeze_(0)),
}
# Autograd refuses these or does not follow them, so each has an equal that it does follow.
UNTRACKED = {
    "chunk": (
        through(lambda h: h.chunk(2, 1)[1].mul_(2)),
        lambda h, e: torch.cat([h[:, :3], h[:, 3:] * 2], 1),
    ),
    "detach": (through(lambda h: h.detach().mul_(2)), lambda h, e: h * 2),
    "data": (through(lambda h: h.data[:, 0].zero_()), lambda h, e: h * (torch.arange(6) > 0)),
    "assigned data": (replaced_data, lambda h, e: h * 3),
    "out": (
        through(lambda h: torch.mul(h[:, 3:], 2, out=h[:, :3])),
        lambda h, e: torch.cat([h[:, 3:] * 2, h[:, 3:]], 1),
    ),
    "out, resized": (lambda h, e: torch.tanh(h, out=torch.empty(0)), lambda h, e: h.tanh()),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_all_that_share_the_memory(name):
    model = around(WRITES[name])
    case = opened(model)
    assert case.field(NODE).trace.replayed.opaque is None
    check_masking(case, model)
    check_relevance(case)
    if name != "a constant that changes later" and name != "a mask that changes later":
        check_gradient(case, model)


@pytest.mark.parametrize("name", UNTRACKED)
def test_a_write_that_autograd_cannot_follow_has_its_true_derivative(name):
    model, equal = map(around, UNTRACKED[name])
    case = opened(model)
    check_masking(case, model)
    check_gradient(case, equal)


@pytest.mark.parametrize("name", ["overlapping views", "a view of a constant", "permute", "narrow"])
def test_writes_keep_the_receptive_field_small(name):
    assert opened(around(WRITES[name])).explain(0, "lrp").nodes.tolist() == [0, 1, 2]


def test_messages_keep_their_edges_when_the_mask_that_chose_them_changes():
    ours, theirs = (
        opened(around(middle)).explain(NODE, "gradient_x_input", target=0)
        for middle in (mask_reused, lambda h, edges: (h, edges[:, edges[0] != 1]))
    )
    close(ours.edge_scores, theirs.edge_scores)
    close(on_nodes(ours, NODES), on_nodes(theirs, NODES))
