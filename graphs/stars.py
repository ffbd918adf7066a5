"""Generated star graphs (Schlichtkrull et al. 2021), where the edges that matter are known.

Each edge from a leaf to the centre has a colour. The query names two colours, and asks whether the first
is on more edges than the second. Every edge of either colour counts, so those are the gold edges.
"""

import random
from collections.abc import Sequence

import torch
from torch_geometric.data import Data

from .graph_set import GraphSet
from .splits import consecutive

COLOURS = ["red", "blue", "green", "orange", "purple", "brown"]
QUERY_FEATURES = [f"{place} colour is {colour}" for place in ("first", "second") for colour in COLOURS]

_LEAVES = range(6, 13)
_HELD_OUT = 500


def star(colours: Sequence[int], first: int, second: int) -> Data:
    """Node 0 is the centre, and leaf i + 1 has the edge with `colours[i]`."""
    leaves = len(colours)
    query = [0.0] * len(QUERY_FEATURES)
    query[first] = query[len(COLOURS) + second] = 1.0
    return Data(
        x=torch.tensor([[-1.0] * len(query), *[query] * leaves]),
        edge_index=torch.tensor([list(range(1, leaves + 1)), [0] * leaves]),
        edge_type=torch.tensor(colours),
        is_centre=torch.tensor([True] + [False] * leaves),
        y=torch.tensor([int(colours.count(first) > colours.count(second))]),
        edge_truth=torch.tensor([colour in (first, second) for colour in colours]),
        name=f"More {COLOURS[first]} than {COLOURS[second]}?",
    )


def generate_stars(training: int = 10_000) -> GraphSet:
    """The held-out stars are drawn first, so they are the same for any number of training stars."""
    chance = random.Random(0)
    drawn = [
        star(
            chance.choices(range(len(COLOURS)), k=chance.choice(_LEAVES)),
            *chance.sample(range(len(COLOURS)), 2),
        )
        for _ in range(2 * _HELD_OUT + training)
    ]
    return GraphSet(
        drawn[2 * _HELD_OUT :] + drawn[: 2 * _HELD_OUT],
        class_names=["No", "Yes"],
        feature_names=QUERY_FEATURES,
        edge_type_names=COLOURS,
        splits=consecutive(training, _HELD_OUT, _HELD_OUT),
    )
