"""Cost against the size of the graph, and memory on a hub and on a dense, deep field."""

import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from timing import Race, race
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import k_hop_subgraph

import glassgraph as gg

FEATURES = 32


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


def _megabytes(line: str) -> float:
    """From Linux's own account, since `getrusage` starts a child at its parent's peak."""
    return int(re.findall(rf"{line}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _peak_growth(shape: str, method: str, settings: dict[str, object]) -> float:
    torch.manual_seed(0)
    if shape == "hub":
        spokes = torch.stack([torch.arange(1, 5001), torch.zeros(5000, dtype=torch.long)])
        case = _case(torch.cat([spokes, spokes.flip(0)], 1), torch.randn(5001, FEATURES), "cpu")
    else:
        case = _case(torch.randint(3000, (2, 90_000)), torch.randn(3000, FEATURES), "cpu", layers=4)
    before = _megabytes("VmRSS")
    case.explain(0, method, **settings)
    return _megabytes("VmHWM") - before


def memory() -> Iterator[str]:
    """Each in a process of its own, because a peak never comes down."""
    yield "| Field | Method | Growth of peak memory, MB |\n|---|---|---|"
    runs = [("integrated_gradients", {}), ("occlusion", {}), ("lime", {}), ("gnn_explainer", {"epochs": 5})]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for shape, title in (("hub", "a hub of 5,000"), ("dense", "4 layers, 90,000 edges")):
            for method, settings in runs:
                growth = pool.submit(_peak_growth, shape, method, settings).result()
                yield f"| {title} | {method} | {growth:.0f} |"
