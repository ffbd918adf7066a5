"""The methods that a case opens with: the best on validation data, and the best that is not its twin.

`benchmarks/defaults.py` makes the choice.
"""

from typing import Any

from ..engine.trace import Trace
from .method import METHODS

_DELETING = ("occlusion", {"removal": "delete"})
_BY_TASK: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "graph_classification": [("occlusion", {}), ("lrp", {"rule": "gamma"})],
    "graph_regression": [("integrated_gradients", {}), _DELETING, ("lrp", {"rule": "gamma"})],
}
_OTHERWISE: list[tuple[str, dict[str, Any]]] = [("lrp", {}), _DELETING]
_RESERVES = ("lrp", "integrated_gradients", "occlusion")


def defaults(task: str, trace: Trace) -> dict[str, dict[str, Any]]:
    """Up to two methods that apply, with their settings."""
    chosen = dict(_BY_TASK.get(task, _OTHERWISE))
    chosen |= {name: {} for name in _RESERVES if name not in chosen}
    if trace.level != "graph" and not trace.replayed.plan().separable:
        # Each deletion would run the model on the whole graph.
        chosen["occlusion"] = {}
    usable = [name for name in chosen if not METHODS[name].obstacle(trace)]
    return {name: dict(chosen[name]) for name in usable[:2]}
