"""Glassgraph shows why a graph neural network made a prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import GlassgraphError

if TYPE_CHECKING:
    from .app import serve
    from .case import Case
    from .explainers import Scores, register, register_pyg
    from .explanation import Explanation, HeteroExplanation
    from .intake.checkpoints import load_weights
    from .intake.opening import load
    from .service.edits import what_if

__all__ = [
    "Case",
    "Explanation",
    "GlassgraphError",
    "HeteroExplanation",
    "Scores",
    "load",
    "load_weights",
    "register",
    "register_pyg",
    "serve",
    "what_if",
]

# Imported on first use, so that `glassgraph --help` does not wait for torch.
_HOMES = {
    "Case": "case",
    "Explanation": "explanation",
    "HeteroExplanation": "explanation",
    "Scores": "explainers",
    "load": "intake.opening",
    "load_weights": "intake.checkpoints",
    "register": "explainers",
    "register_pyg": "explainers",
    "serve": "app",
    "what_if": "service.edits",
}


def __getattr__(name: str) -> Any:
    if name == "studies":
        return import_module(".studies", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
