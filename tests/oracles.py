"""Reference results from plain autograd and dense matrices, written without the engine."""

from contextlib import contextmanager

import torch
from torch_geometric.nn import MessagePassing


def on_nodes(explanation, count, name="node_scores"):
    """A score for every node of the graph: zero outside the field."""
    scores = getattr(explanation, name).to_dense()
    return scores.new_zeros(count, *scores.shape[1:]).index_copy(0, explanation.nodes, scores)


def on_edges(explanation, count, name="edge_scores"):
    scores = getattr(explanation, name)
    dim = int(name in ("layer_edge_scores", "reach"))
    shape = [count if axis == dim else size for axis, size in enumerate(scores.shape)]
    return scores.new_zeros(shape).index_copy(dim, explanation.edges, scores)


def close(ours, theirs, tolerance=1e-4, floor=1e-9):
    theirs = torch.as_tensor(theirs, dtype=torch.float64).detach()
    scale = float(theirs.abs().max()) if theirs.numel() else 0.0
    torch.testing.assert_close(
        torch.as_tensor(ours, dtype=torch.float64), theirs, rtol=tolerance, atol=tolerance * scale + floor
    )


def input_gradient(specimen, target, name="x"):
    graph = specimen.graph()
    graph[name].requires_grad_()
    return torch.autograd.grad(specimen.logits(graph)[target], graph[name])[0]


@contextmanager
def gated_messages(model, gates):
    """Scales the first messages of each layer, which are the user's edges if those hold no self-loop."""

    def hook(gate):
        def scale(layer, inputs, messages):
            factors = torch.cat([gate, gate.new_ones(len(messages) - len(gate))])
            return messages * factors.view(-1, *[1] * (messages.dim() - 1))

        return scale

    layers = [module for module in model.modules() if isinstance(module, MessagePassing)]
    handles = [
        layer.register_message_forward_hook(hook(gate)) for layer, gate in zip(layers, gates, strict=True)
    ]
    yield
    for handle in handles:
        handle.remove()


def adjacency(data):
    matrix = torch.zeros(data.num_nodes, data.num_nodes, dtype=data.x.dtype)
    ones = matrix.new_ones(data.num_edges)
    return matrix.index_put(tuple(data.edge_index.flip(0)), ones, accumulate=True)


def normalised_adjacency(data):
    matrix = adjacency(data).fill_diagonal_(1)
    scale = matrix.sum(1).rsqrt()
    return scale[:, None] * matrix * scale


def shares(terms, bias, rule, epsilon=0.0, gamma=0.25, alpha=1.0):
    """For terms[v, k, u, j], from node u's channel j to node v's channel k: each term's share of R[v, k]."""
    positive, negative = terms.clamp(min=0), terms.clamp(max=0)
    z = terms.sum((2, 3)) + bias
    up, down = positive.sum((2, 3)) + bias.clamp(min=0), negative.sum((2, 3)) + bias.clamp(max=0)

    def over(numerator, denominator):
        return (numerator / denominator[:, :, None, None]).nan_to_num(0, 0, 0)

    if rule == "epsilon":
        return over(terms, z + epsilon * torch.where(z >= 0, 1, -1))
    if rule == "gamma":
        favoured = torch.where((z >= 0)[:, :, None, None], positive, negative)
        return over(terms + gamma * favoured, z + gamma * torch.where(z >= 0, up, down))
    weight_up = torch.where(down == 0, 1.0, alpha)[:, :, None, None]
    weight_down = torch.where(up == 0, 1.0, 1 - alpha)[:, :, None, None]
    return weight_up * over(positive, up) + weight_down * over(negative, down)


def dense_layers(model, data):
    """Each layer of a two-layer GCN or SAGE as (terms, bias, output before the activation)."""
    layers, states = [], data.x
    for layer in (model.first, model.second):
        if hasattr(layer, "lin_l"):
            mean = adjacency(data) / adjacency(data).sum(1, keepdim=True).clamp(min=1)
            identity = torch.eye(data.num_nodes, dtype=states.dtype)
            parts, bias = [(mean, layer.lin_l.weight), (identity, layer.lin_r.weight)], layer.lin_l.bias
        else:
            parts, bias = [(normalised_adjacency(data), layer.lin.weight)], layer.bias
        terms = torch.cat([torch.einsum("vu,uj,kj->vkuj", a, states, w) for a, w in parts], 3).detach()
        bias = terms.new_zeros(terms.size(1)) if bias is None else bias.detach()
        layers.append((terms, bias, terms.sum((2, 3)) + bias))
        states = layers[-1][2].relu()
    return layers


def dense_lrp(model, data, node, target, **rule):
    """Input relevance [u, j], and for each layer the relevance that flows from u to v, as [v, u]."""
    layers = dense_layers(model, data)
    relevance = torch.zeros_like(layers[-1][2])
    relevance[node, target] = layers[-1][2][node, target]
    flows = []
    for depth, (terms, bias, _) in reversed(list(enumerate(layers))):
        passed = shares(terms, bias, **rule) * relevance[:, :, None, None]
        width = layers[depth - 1][2].size(1) if depth else data.x.size(1)
        flows.insert(0, passed[..., :width].sum((1, 3)))
        relevance = passed.sum((0, 1)).view(data.num_nodes, -1, width).sum(1)
    return relevance, flows
