"""Where the data keeps its true answers, and what they show of the task."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .readout import Labels
from .schema import counts_of

_NAMES = {"node": ["y"], "graph": ["y"], "link": ["edge_label"], "edge": ["edge_label", "edge_y", "y"]}
_MOST_GRAPHS = 512


def labels_in(store: Any, level: str) -> Tensor | None:
    """With a row for each node, edge or link of the store, or one row for a graph."""
    rows = 1 if level == "graph" else counts_of(store).get(level)
    for name in _NAMES[level]:
        try:
            labels = torch.as_tensor(store[name], device="cpu") if name in store else None
        except (TypeError, ValueError, RuntimeError):
            # Text is no label that an output could be compared with.
            continue
        if labels is not None and labels.numel() and (level == "graph" or labels.shape[:1] == (rows,)):
            return labels.reshape(rows or 1, -1)
    return None


def kind_of_labels(graphs: Sequence[Any], key: Any, level: str, columns: int) -> Labels:
    """Several labels show in a row with more than one 1, or with a gap beside known entries."""
    found: Labels = None
    for position in range(0, len(graphs), len(graphs) // _MOST_GRAPHS + 1):
        graph = graphs[position]
        labels = labels_in(graph if key is None else graph[key], level)
        if labels is None or labels.size(1) != columns:
            return "classes" if labels is not None and labels.size(1) == 1 else found
        ones, known = labels == 1, (labels == 1) | (labels == 0)
        gaps = labels.isnan() | (labels < 0)
        if bool(((ones.sum(1) > 1) | (gaps.any(1) & known.any(1))).any()):
            return "several"
    return found
