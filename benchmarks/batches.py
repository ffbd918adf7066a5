"""Work that Glassgraph batches and the baseline loops over: a whole data set, and several seeds."""

import random
from collections.abc import Iterator
from statistics import median

from baseline import Expert
from timing import Race, race, race_table, seconds
from torch_geometric.explain import GNNExplainer

import glassgraph as gg

ROUNDS, SAMPLE = 5, 300


def whole_data_set(name: str, read: str, device: str, goal: float | None) -> Race:
    """Per prediction. The baseline's loop of gradient × input runs on a new sample in each round."""
    case = gg.load(name, device)
    expert, indices, chance = Expert(case), case.indices(), random.Random(name)
    peer = expert.gradients("InputXGradient")

    def ours() -> list[object]:
        return [getattr(explanation, read) for explanation in case.explain_many(indices, "lrp")]

    def theirs() -> list[object]:
        return [peer(index)[0] for index in chance.sample(indices, SAMPLE)]

    rounds = [(seconds(ours) / len(indices), seconds(theirs) / SAMPLE) for _ in range(ROUNDS)]
    return Race(f"LRP of all of `{name}`, reading `{read}`", *map(median, zip(*rounds, strict=True)), goal)


def races(device: str) -> Iterator[Race]:
    for name in ("cora", "cora-gat", "cora-sage", "pubmed", "esol"):
        yield whole_data_set(name, "node_scores", device, 30 if name == "cora" else None)
    yield whole_data_set("cora", "feature_scores", device, 30)
    case = gg.load("cora", device)
    expert = Expert(case)
    masks = expert.explainer(GNNExplainer(), "object", "object")
    yield race(
        "GNNExplainer on `cora`, five seeds",
        lambda node: case.explain(node, "gnn_explainer"),
        lambda node: [expert.explain(masks, node) for _ in range(5)],
        random.Random(0).sample(case.indices(), 7),
        5,
    )


def report(device: str) -> Iterator[str]:
    return race_table(races(device))
