"""Small random graphs for a recipe."""

import torch
from torch_geometric.data import Data

from .pieces import EDGE_WIDTH, TYPES, WIDTH

DESCRIPTORS = 3
ADJACENCIES = ("adj", "adj_t")
PER_NODE = ("x", "z", "charge", "pos", "train_mask", "noise")
PER_EDGE = ("edge_attr", "length", "edge_weight", "edge_type", "rev_edge_index", "stamp")
PER_LINK = ("edge_label_type", "link_age")


def stored_dtype(recipe):
    return getattr(torch, "float32" if recipe.dtype == "autocast" else recipe.dtype)


def draw_graphs(recipe, chance):
    sizes = [chance.randint(3, 9 if recipe.shape == "path" else 6) for _ in range(recipe.graphs or 1)]
    if chance.random() < 0.25:
        sizes = sizes[:1] * len(sizes)
    width = sizes[0] if recipe.has("width_is_node_count") else chance.randint(1, WIDTH)
    if recipe.has("single_node") and recipe.level in ("node", "graph"):
        sizes[chance.randrange(len(sizes))] = 1
    return [_graph(recipe, chance, size, width) for size in sizes]


def _edges(recipe, chance, count):
    """Pairs of nodes, and for an undirected graph the position of each one's reverse."""
    joined = count - (recipe.has("isolated_node") and count > 2)
    directed = recipe.shape in ("directed", "ring") and "rev_edge_index" not in recipe.reads
    pairs = {
        "ring": [(node, (node + 1) % joined) for node in range(joined)],
        "path": [(node, node + 1) for node in range(joined - 1)],
        "star": [(0, node) for node in range(1, joined)],
    }.get(recipe.shape)
    if pairs is None:
        possible = [(a, b) for a in range(joined) for b in range(joined) if a < b or (directed and a > b)]
        pairs = chance.sample(possible, min(len(possible), chance.randint(joined - 1, joined + 2)))
    pairs = [(a, b) for a, b in pairs if a != b]
    if recipe.has("parallel_edges") and pairs and recipe.structure == "edges":
        pairs.append(chance.choice(pairs))
    edges = [(a, b, number) for number, (a, b) in enumerate(pairs)]
    if not directed:
        edges += [(b, a, number) for a, b, number in edges]
    if recipe.has("self_loops"):
        edges += [(node, node, -1) for node in [chance.randrange(joined)]]
    chance.shuffle(edges)
    reverse = [] if directed else [edges.index((b, a, number)) for a, b, number in edges]
    edge_index = torch.tensor([edge[:2] for edge in edges], dtype=torch.long).view(-1, 2).T.contiguous()
    return edge_index, torch.tensor(reverse, dtype=torch.long)


def _adjacency(recipe, edge_index, count):
    """Row i holds what node i receives."""
    adj = torch.zeros(count, count)
    adj[edge_index[1], edge_index[0]] = 1
    if recipe.has("normalised_adj") and recipe.structure != "transposed":
        adj.fill_diagonal_(1)
        adj /= adj.sum(1, keepdim=True)
    layout = {"sparse": torch.sparse_coo, "transposed": torch.sparse_csr}.get(recipe.structure)
    return adj.to_sparse(layout=layout) if layout else adj


def _links(recipe, chance, count):
    pairs = [(a, b) for a in range(count) for b in range(count) if a != b]
    links = chance.sample(pairs, chance.choice([1, 2, 3, count]))
    if recipe.has("repeated_link") and recipe.reads.intersection(PER_LINK):
        links.append(links[0])
    types = torch.randint(TYPES, (len(links),))
    types[-1] = (types[0] + 1) % TYPES
    return {
        "edge_label_index": torch.tensor(links).T.contiguous(),
        "edge_label_type": types,
        "link_age": torch.randn(len(links)),
    }


def _labels(recipe, rows):
    if recipe.kind == "regression":
        return torch.randn(rows, recipe.columns).squeeze(1)
    if recipe.kind != "multilabel":
        return torch.randint(max(recipe.columns, 2), (rows,))
    labels = torch.randint(2, (rows, recipe.columns)).float()
    labels[torch.rand(labels.shape) < 0.1] = torch.nan
    labels[:1] = 1
    return labels


def _graph(recipe, chance, count, width):
    edge_index, reverse = _edges(recipe, chance, count)
    edges, other = edge_index.size(1), chance.choice([count, count, 3])
    node_inputs = {
        "flags": torch.randint(2, (count, width)).float(),
        "codes": torch.randint(TYPES, (count, 2)),
        "one_hot": torch.randint(TYPES, (count,)),
    }
    edge_width = EDGE_WIDTH - (recipe.edge_input == "with_length")
    edge_inputs = {"codes": torch.randint(TYPES, (edges,))}
    offered = {
        "x": node_inputs.get(recipe.node_input, torch.randn(count, width)),
        "z": torch.randint(TYPES, (count,)),
        "charge": torch.randn(count),
        "pos": torch.randn(count, 3),
        "edge_index": edge_index,
        "edge_attr": edge_inputs.get(recipe.edge_input, torch.randn(edges, edge_width)),
        "length": torch.rand(edges) + 0.5,
        "edge_weight": torch.rand(edges) + 0.5,
        "edge_type": torch.randint(TYPES, (edges,)),
        "rev_edge_index": reverse,
        **dict.fromkeys(ADJACENCIES, _adjacency(recipe, edge_index, count)),
        "descriptors": torch.randn(DESCRIPTORS if recipe.has("flat_descriptors") else (1, DESCRIPTORS)),
        "root_index": torch.randint(count, (1,)),
        "x_t": torch.randn(other, WIDTH),
        "edge_index_t": torch.randint(other, (2, chance.choice([edges, 4]))),
        "temperature": chance.choice([0.5, 1.5, 2]),
        "phase": chance.choice(["gas", "liquid"]),
        "train_mask": torch.rand(count) < 0.5,
        "noise": torch.randn(count, 2),
        "stamp": torch.rand(edges),
        "name": f"graph {chance.randrange(100)}",
        "batch_size": 2,
        **(_links(recipe, chance, count) if recipe.level == "link" else {}),
    }
    names = recipe.reads | ({"edge_index"} if recipe.structure == "held" else set())
    if recipe.has("unread"):
        names |= {"train_mask", "noise", "name", "batch_size"}
        if recipe.structure == "edges":
            names |= {"stamp", "edge_attr", "pos"}
        elif recipe.structure in ("dense", "sparse") and len(reverse):
            names |= {"edge_index"}
    values = {name: value for name, value in offered.items() if name in names}
    if not recipe.has("unlabelled"):
        links = values["edge_label_index"].size(1) if recipe.level == "link" else 0
        rows = {"node": count, "edge": edges, "link": links, "graph": 1}[recipe.level]
        values["edge_label" if recipe.level in ("edge", "link") else "y"] = _labels(recipe, rows)
    for name, value in values.items():
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            values[name] = value.to(stored_dtype(recipe))
    return Data(**values) if "x" in values else Data(**values, num_nodes=count)
