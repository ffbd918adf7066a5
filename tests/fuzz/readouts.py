"""From node states to one state for each predicted node, edge, link or graph."""

import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric import utils

from .pieces import EDGE_WIDTH, TYPES, linear, listed, mlp, piece, stock
from .pieces import WIDTH as W

NODE = {"states": piece(lambda h, g: h, traits="linear"), "mlp": stock(mlp(), traits="linear")}
EDGE, LINK = {}, {}
GRAPH = {
    "sum": piece(lambda h, g: pyg.global_add_pool(h, g.batch), reads="batch", traits="linear"),
    "mean": piece(lambda h, g: pyg.global_mean_pool(h, g.batch), reads="batch", traits="linear"),
    "max": piece(lambda h, g: pyg.global_max_pool(h, g.batch), reads="batch"),
    "mean_of_all": piece(lambda h, g: h.mean(0, keepdim=True), traits="linear"),
    "max_of_all": piece(lambda h, g: h.max(0, keepdim=True).values),
    "last_node": piece(lambda h, g: h[-1:], traits="linear ordered"),
    "root": piece(lambda h, g: h[g.root_index], reads="root_index", traits="linear"),
    "attention": stock(lambda: pyg.aggr.AttentionalAggregation(nn.Linear(W, 1)), "batch"),
}
READOUTS = {"node": NODE, "edge": EDGE, "link": LINK, "graph": GRAPH}


@listed(GRAPH, lambda: pyg.aggr.Set2Set(W, 2), linear(2 * W), reads="batch")
def set2set(h, g, pool, lin):
    return lin(pool(h, g.batch))


@listed(GRAPH, lambda: pyg.TopKPooling(W, 0.6), lambda: pyg.GATConv(W, W), reads="edge_index batch")
def top_k(h, g, pool, conv):
    h, edge_index, _, batch, _, _ = pool(h, g.edge_index, batch=g.batch)
    return pyg.global_mean_pool(conv(h, edge_index), batch)


@listed(GRAPH, lambda: pyg.SAGPooling(W, 0.5), reads="edge_index batch")
def self_attention_top_k(h, g, pool):
    h, _, _, batch, _, _ = pool(h, g.edge_index, batch=g.batch)
    return pyg.global_add_pool(h, batch)


@listed(GRAPH, linear(W, 1))
def top_k_by_hand(h, g, score):
    best, nodes = score(h).view(-1).topk(min(2, len(h)))
    return (h[nodes] * best.sigmoid()[:, None]).sum(0, keepdim=True)


@listed(GRAPH, lambda: pyg.aggr.SortAggregation(2), linear(2 * W), reads="batch")
def sort_pool(h, g, pool, lin):
    return lin(pool(h, g.batch))


@listed(GRAPH, linear(), reads="batch")
def mean_with_padding(h, g, lin):
    return lin(utils.to_dense_batch(h, g.batch)[0]).tanh().mean(1)


@listed(GRAPH, linear(W, 1), reads="batch")
def attention_with_padding(h, g, score):
    padded, mask = utils.to_dense_batch(h, g.batch)
    return (score(padded).masked_fill(~mask[..., None], -torch.inf).softmax(1) * padded).sum(1)


_DIFF_POOL = lambda: pyg.DenseSAGEConv(W, 2), lambda: pyg.DenseSAGEConv(W, W)


def _diff_pool(h, adj, mask, assign, conv):
    h, adj, _, _ = pyg.dense_diff_pool(h, adj, assign(h, adj, mask), mask)
    return conv(h, adj).mean(1)


@listed(GRAPH, *_DIFF_POOL, reads="adj", traits="dense")
def diff_pool(h, g, assign, conv):
    return _diff_pool(h, g.adj, None, assign, conv)


@listed(GRAPH, *_DIFF_POOL, reads="edge_index batch")
def diff_pool_of_edges(h, g, assign, conv):
    padded, mask = utils.to_dense_batch(h, g.batch)
    return _diff_pool(padded, utils.to_dense_adj(g.edge_index, g.batch).to(h.dtype), mask, assign, conv)


@listed(GRAPH, lambda: pyg.GCNConv(W, W), reads="batch x_t edge_index_t", traits="linear")
def second_graph(h, g, conv):
    return pyg.global_mean_pool(h, g.batch) + conv(g.x_t, g.edge_index_t).relu().mean(0)


@listed(EDGE, mlp(2 * W), reads="edge_index", traits="linear")
def both_ends(h, g, joined):
    return joined(torch.cat([h[g.edge_index[0]], h[g.edge_index[1]]], 1))


@listed(EDGE, linear(2 * W + EDGE_WIDTH), reads="edge_index edge_attr", traits="linear")
def ends_and_attributes(h, g, joined):
    source, destination = g.edge_index
    return joined(torch.cat([h[source], g.edge_attr, h[destination]], 1)).relu()


@listed(EDGE, reads="edge_index")
def difference(h, g):
    return (h[g.edge_index[0]] - 0.5 * h[g.edge_index[1]]).abs()


@listed(LINK, reads="edge_label_index")
def product(h, g):
    return h[g.edge_label_index[0]] * h[g.edge_label_index[1]]


@listed(LINK, mlp(2 * W), reads="edge_label_index", traits="linear")
def pair(h, g, joined):
    return joined(h[g.edge_label_index.T].flatten(1))


@listed(LINK, lambda: nn.Embedding(TYPES, W), reads="edge_label_index edge_label_type")
def relation(h, g, relations):
    source, destination = g.edge_label_index
    return h[source] * relations(g.edge_label_type) * h[destination]


@listed(LINK, mlp(2 * W + 1), reads="edge_label_index link_age", traits="linear")
def pair_and_age(h, g, joined):
    source, destination = g.edge_label_index
    return joined(torch.cat([h[source], h[destination], g.link_age[:, None]], 1))
