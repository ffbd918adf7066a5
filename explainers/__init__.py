"""The explanation methods. Importing a module registers its methods, in the order that menus show them."""

from importlib import import_module

from ..engine.scores import Scores
from .method import METHODS, Method, MethodSettings, register

for _module in ("lrp gradients integrated_gradients cam perturbation baselines").split():
    import_module(f".{_module}", __name__)

__all__ = ["METHODS", "Method", "MethodSettings", "Scores", "register"]
