"""Cost against the size of the graph, and memory on a hub and on a dense, deep field."""

from collections.abc import Iterator
from functools import partial

import torch
from timing import Race, peak_growth, race, race_table, table
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import k_hop_subgraph

import glassgraph as gg

FEATURES = 32
HEAVY = {"integrated_gradients": {}, "occlusion": {}, "lime": {}, "gnn_explainer": {"epochs": 5}}


def _case(edge_index: torch.Tensor, x: torch.Tensor, device: str, layers: int = 2) -> gg.Case:
    torch.manual_seed(0)
    model = GCN(FEATURES, 16, layers, 4)
    return gg.Case(model, Data(x=x, edge_index=edge_index), "node_classification", device=device)


def races(device: str) -> Iterator[Race]:
    """The baseline here is Glassgraph itself, on a small graph that holds the same neighbourhoods."""
    torch.manual_seed(0)
    count, targets = 1_000_000, 101
    x, edge_index = torch.randn(count, FEATURES), torch.randint(count, (2, 10 * count))
    nodes, few_edges, rows, _ = k_hop_subgraph(
        torch.arange(targets), 3, edge_index, relabel_nodes=True, directed=True
    )
    large, small = _case(edge_index, x, device), _case(few_edges, x[nodes], device)
    torch.testing.assert_close(
        large.explain(0, "lrp").node_scores, small.explain(int(rows[0]), "lrp").node_scores
    )
    for method in ("lrp", "integrated_gradients", "occlusion"):
        yield race(
            f"10 million edges against {few_edges.size(1):,}: {method}",
            lambda node, method=method: large.explain(node, method),
            lambda node, method=method: small.explain(int(rows[node]), method),
            range(targets),
            1 / 1.5,
        )


def _memory() -> Iterator[list[str]]:
    torch.manual_seed(0)
    spokes = torch.stack([torch.arange(1, 5001), torch.zeros(5000, dtype=torch.long)])
    hub = _case(torch.cat([spokes, spokes.flip(0)], 1), torch.randn(5001, FEATURES), "cpu")
    deep = _case(torch.randint(3000, (2, 90_000)), torch.randn(3000, FEATURES), "cpu", layers=4)
    for title, case in (("a hub of 5,000", hub), ("4 layers, 90,000 edges", deep)):
        runs = (partial(case.explain, 0, method, **settings) for method, settings in HEAVY.items())
        yield [title, *(f"{peak_growth(run):.0f} MB" for run in runs)]


def report(device: str) -> Iterator[str]:
    yield from race_table(races(device))
    yield from table(["Field", *(f"`{method}`" for method in HEAVY)], _memory())
