"""The contribution study against an expert's loop, a verdict against one run a point, and PubMed's memory."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from baseline import Expert
from timing import Race, megabytes, race, race_table, seconds

import glassgraph as gg
from glassgraph import studies
from glassgraph.evaluation.verdict import RANDOM_ORDERS


def races(device: str) -> Iterator[Race]:
    case = gg.load("cora", device)
    expert, nodes = Expert(case), case.indices()
    peer = expert.gradients("InputXGradient")
    found = {}

    def ours() -> None:
        found["ours"] = studies.run(case, "contributions", split="all")["nodes"]["ratio"].to_numpy()

    def theirs() -> None:
        """Only each node's own ratio, which is less than the study computes."""
        found["theirs"] = []
        for node in nodes:
            members, scores = peer(node)
            values = scores.abs().sum(1)
            found["theirs"].append((values[members == node] / values.sum()).item())

    studies.run(case, "contributions", count=2)
    peer(0)
    yield Race("The contribution study of all Cora", seconds(ours), seconds(theirs), 10)
    np.testing.assert_allclose(found["ours"], found["theirs"], atol=1e-4)

    explanations = {node: case.explain(node, "lrp") for node in nodes[::200]}

    @torch.no_grad()
    def curves(node: int) -> None:
        """As many masks as a verdict tries, one run each, on the exact cut."""
        members, x, edge_index, row, _ = expert.cut(node)
        places = torch.searchsorted(members, explanations[node].nodes.to(device))
        for _ in range(RANDOM_ORDERS["mask"] + 4):
            order = places[torch.randperm(len(places))]
            for count in np.unique(np.linspace(0, len(order), 21).round().astype(int))[1:-1]:
                expert.model(x.index_fill(0, order[:count], 0), edge_index)[row]

    yield race("A verdict on Cora", lambda node: case.verdict(explanations[node]), curves, list(explanations))


def _pubmed() -> tuple[float, float]:
    torch.set_num_threads(1)
    case = gg.load("pubmed", "cpu")
    taken = seconds(lambda: studies.run(case, "contributions", split="all"))
    return taken, megabytes("VmHWM") / 1024


def report(device: str) -> Iterator[str]:
    yield from race_table(races(device))
    # A child of a fresh server starts with none of this process's memory in its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        taken, peak = pool.submit(_pubmed).result()
    yield f"\nThe contribution study of all PubMed: {taken:.1f} s, and {peak:.2f} GB at the process's peak."
