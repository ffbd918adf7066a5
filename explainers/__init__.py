"""The explanation methods. Importing a module registers its methods, in the order that menus show them."""

from importlib import import_module

from ..engine.scores import Scores
from .method import METHODS, Method, MethodSettings, register
from .pyg import register_pyg

for _module in (
    "lrp gradients integrated_gradients cam excitation walks perturbation graph_lime "
    "gnn_explainer pg_explainer graphmask erasure attention baselines"
).split():
    import_module(f".{_module}", __name__)

__all__ = ["METHODS", "Method", "MethodSettings", "Scores", "register", "register_pyg"]
