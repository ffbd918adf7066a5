"""The methods that a case opens with: the best on validation data, and the best that is not its twin.

`benchmarks/defaults.py` makes the choice. A method that does not run on the model gives way to the next.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ..engine.field import Field
from ..engine.trace import Trace
from ..errors import GlassgraphError
from ..task import Task
from .method import METHODS
from .perturbation import RemovalSettings
from .results import explanations

Choice = tuple[str, dict[str, Any]]
Example = Callable[..., Field]
"""Gives the field of one prediction, as `Case.field` does for an index."""

_PANES = 2
# Past this many nodes beyond the field, running the whole graph for each deletion is too slow for a click.
_MOST_OUTSIDE = 200
_MASKING: Choice = ("occlusion", {})
_DELETING: Choice = ("occlusion", {"removal": "delete"})
_GAMMA: Choice = ("lrp", {"rule": "gamma"})
_RESERVES: list[Choice] = [
    _MASKING,
    ("occlusion", {"over": "edges"}),
    _DELETING,
    ("occlusion", {"over": "edges", "removal": "delete"}),
    ("occlusion", {"over": "features"}),
    ("lrp", {}),
    ("integrated_gradients", {}),
]


def defaults(task: Task, trace: Trace, example: Example) -> dict[str, dict[str, Any]]:
    """Up to two methods that run on the example, with their settings."""

    def choose() -> dict[str, dict[str, Any]]:
        chosen: dict[str, dict[str, Any]] = {}
        for name, settings in _candidates(task, trace):
            if len(chosen) < _PANES and name not in chosen and _runs(name, settings, example):
                chosen[name] = settings
        # Where nothing runs, a pane says why.
        return chosen or dict([_MASKING])

    return {name: dict(settings) for name, settings in trace.remember(defaults, choose).items()}


def _candidates(task: Task, trace: Trace) -> Iterator[Choice]:
    if task.is_about_nodes:
        # Without rows of its own for the field, each deletion would run the model on the whole graph.
        # A sigmoid is not zero where its sum is, and the epsilon rule divides by that sum.
        has_sigmoid = any(value.name == "sigmoid" for value in trace.signal)
        best = [
            _GAMMA if has_sigmoid else ("lrp", {}),
            _DELETING if trace.replayed.plan().separable else _MASKING,
        ]
    elif task.has_probabilities:
        best = [_MASKING, _GAMMA]
    else:
        best = [("integrated_gradients", {}), _DELETING]
    return (choice for choice in best + _RESERVES if not METHODS[choice[0]].obstacle(trace))


def _runs(name: str, given: dict[str, Any], example: Example) -> bool:
    """Only running shows some faults, such as a model that cannot do without one marked node."""
    method = METHODS[name]
    settings = method.configure(given)
    with suppress(GlassgraphError), torch.inference_mode(False):
        field = example(perturbed=method.perturbs)
        if isinstance(settings, RemovalSettings):
            items = settings.items(field)
            items.require_affordable(items.count, "")
            if items.nodes_outside > _MOST_OUTSIDE:
                return False
            # Each item goes in one of two halves, and all go at once, as they do in a verdict.
            kept = np.arange(items.count) % 2 == np.arange(3)[:, None]
            items.outputs(len(kept), lambda chunk: kept[chunk])
            return True
        found = explanations(field, method.run(field, settings), name, given)[0].flat
        return any(s is not None for s in (found.node_scores, found.edge_scores, found.graph_feature_scores))
    return False
