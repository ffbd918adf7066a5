"""The awkward things that real models do between their layers."""

import numpy as np
import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric import utils

from .pieces import WIDTH as W
from .pieces import Piece, linear, listed, summed

TRICKS = {}


# Values decide something.


@listed(TRICKS, lambda: pyg.SAGEConv(W, W), reads="edge_index")
def mask_picks_edges(h, g, conv):
    return conv(h, g.edge_index[:, (h[:, 0] > 0.1)[g.edge_index[0]]])


@listed(TRICKS, linear())
def mask_picks_nodes(h, g, lin):
    out, large = h.clone(), h.sum(1) > 0.1
    out[large] = lin(h[large]).to(h.dtype)
    return out


@listed(TRICKS)
def mask_multiplies(h, g):
    return h * (h[:, :1] > 0.1) + torch.where(h > 0.2, h, 0.5 * h)


@listed(TRICKS, linear())
def similar_nodes(h, g, lin):
    source, destination = (h @ h.T > 0.5).nonzero(as_tuple=True)
    return h + 0.3 * summed(lin(h)[source], destination, len(h))


@listed(TRICKS, lambda: nn.Embedding(W, W))
def argmax_looks_up(h, g, codes):
    return h + codes(h.argmax(1))


@listed(TRICKS)
def item_scales(h, g):
    return h / (1 + h.abs().max().item())


@listed(TRICKS)
def item_picks_column(h, g):
    return h + h[:, h.sum(0).argmax().item(), None]


@listed(TRICKS)
def list_picks_rows(h, g):
    return torch.stack([row if on else -row for row, on in zip(h, (h[:, 1] > 0.1).tolist(), strict=True)])


@listed(TRICKS)
def numpy_picks_rows(h, g):
    rows = np.flatnonzero(h.detach().float().numpy()[:, 0] > 0.1)
    return h.index_fill(0, torch.from_numpy(rows), 0.5)


@listed(TRICKS, linear())
def branches(h, g, lin):
    return lin(h) if h.mean() > 0.1 else h


@listed(TRICKS)
def rescues_blank_rows(h, g):
    """The branch is taken only once a node is blank, which no rescaling of the features shows."""
    return h + 1 if (g.features.abs().sum(1) == 0).any() else h


@listed(TRICKS)
def halves_until_small(h, g):
    for _ in range(3):
        if float(h.detach().abs().max()) < 1:
            break
        h = h / 2
    return h


# Constants that would change if graphs were batched.


@listed(TRICKS, reads="edge_index", traits="linear")
def largest_degree(h, g):
    degree = utils.degree(g.edge_index[1], len(h), h.dtype) + 1
    return h * (degree / degree.max())[:, None]


@listed(TRICKS, reads="edge_index", traits="linear")
def largest_degree_as_number(h, g):
    return h * 2 / (1 + int(torch.bincount(g.edge_index[0], minlength=1).max()))


@listed(TRICKS, traits="linear")
def node_count(h, g):
    return h * 2 / h.size(0) ** 0.5


@listed(TRICKS, reads="edge_index", traits="linear")
def edge_count(h, g):
    return h + 0.1 * g.edge_index.size(1)


@listed(TRICKS, traits="linear")
def branches_on_size(h, g):
    return h if len(h) > 4 else -h


@listed(TRICKS, traits="linear ordered")
def positions(h, g):
    return h + torch.arange(len(h), dtype=h.dtype).sin()[:, None]


@listed(TRICKS, lambda: nn.Conv1d(W, W, 3, padding=1), traits="linear ordered")
def convolution_along_nodes(h, g, conv):
    return conv(h.T[None])[0].T


@listed(TRICKS, reads="temperature", traits="linear")
def plain_number(h, g):
    return h / g.temperature


@listed(TRICKS, reads="phase", traits="linear")
def plain_string(h, g):
    return -h if g.phase == "gas" else h


# Writes in place.


@listed(TRICKS, traits="linear")
def writes_a_slice(h, g):
    out = h.clone()
    out[:, :2] *= 2
    out[:, 3] = h[:, 0] - h[:, 1]
    return out


@listed(TRICKS, traits="linear")
def writes_under_a_view(h, g):
    out = h.clone()
    view = out.view(-1, 2, 2)[:, 0]
    out.add_(h.flip(1))
    view.relu_()
    return out + view.repeat(1, 2)


@listed(TRICKS, linear(W, 2), traits="linear")
def fills_a_buffer(h, g, lin):
    out = h.new_empty(W, len(h))
    out[:2].copy_(lin(h).T)
    out.T[:, 2:] = h[:, :2]
    return out.T.contiguous()


# Optional arguments and leftovers.


@listed(TRICKS, lambda: nn.GRUCell(W, W), reads="h")
def optional_state(h, g, cell):
    return cell(h, g.h)


@listed(TRICKS, lambda: pyg.Linear(-1, W), traits="linear")
def unused_lazy_layer(h, g, unused):
    return h


class CachedDegrees(nn.Module):
    """Counts degrees on its first call only."""

    def __init__(self):
        super().__init__()
        self.cache = None

    def forward(self, h, g):
        if self.cache is None:
            self.cache = (1 + utils.degree(g.edge_index[1], len(h), h.dtype))[:, None]
        return (h + summed(h[g.edge_index[0]], g.edge_index[1], len(h))) / self.cache


TRICKS["cached_degrees"] = Piece(CachedDegrees, frozenset(["edge_index"]), frozenset(["linear", "cached"]))
