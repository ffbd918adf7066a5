"""What random models are made of. A piece maps node states `h` and the model's inputs `g` to a tensor."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

WIDTH, EDGE_WIDTH, TYPES = 4, 2, 3


@dataclass(frozen=True)
class Piece:
    build: Callable[[], nn.Module]
    reads: frozenset[str]
    """Attributes of the data."""
    traits: frozenset[str]
    """`linear` (piecewise), `ordered` (reads node numbers), `cached`, or `dense` (needs a dense adj)."""


class Applied(nn.Module):
    def __init__(self, function, parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, h, g):
        return self.function(h, g, *self.parts)


def piece(function, *makers, reads="", traits=""):
    """`function(h, g, *modules)`, with one new module from each maker."""
    return Piece(
        lambda: Applied(function, [make() for make in makers]),
        frozenset(reads.split()),
        frozenset(traits.split()),
    )


def listed(table, *makers, **keywords):
    """A decorator that enters a function in a table of pieces, under its own name."""

    def enter(function):
        table[function.__name__] = piece(function, *makers, **keywords)
        return function

    return enter


def stock(make, reads="", traits=""):
    """A library module, called with the node states and then the attributes that it reads."""

    def call(h, g, module):
        return module(h, *(getattr(g, name) for name in reads.split()))

    return piece(call, make, reads=reads, traits=traits)


def linear(inputs=WIDTH, outputs=WIDTH):
    return lambda: nn.Linear(inputs, outputs)


def mlp(inputs=WIDTH, outputs=WIDTH, activation=nn.ReLU):
    return lambda: nn.Sequential(nn.Linear(inputs, WIDTH), activation(), nn.Linear(WIDTH, outputs))


def summed(messages, index, count):
    return messages.new_zeros(count, *messages.shape[1:]).index_add(0, index, messages)
