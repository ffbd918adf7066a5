"""Computes a tape's values whole, with no plan. It is what checks a recording."""

from collections import Counter
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from .arrays import to_tensor
from .tape import Kind, Value, ordered
from .taps import Source


def computed(value: Value, *operands: Tensor) -> Tensor:
    """One step, on all rows of its operands."""
    if value.index is None:
        return value.function(*operands)
    positions = to_tensor(value.index.rows, operands[0].device)
    return value.function(*operands, positions, *([value.index.size] if value.scatters else []))


def replayed(root: Value, inputs: Mapping[Source, Tensor] = {}) -> Iterator[tuple[Value, Tensor]]:
    """Each value with its numbers, the root last. `inputs` take the place of the recorded ones."""
    values = ordered(root)
    readers = Counter(operand for value in values for operand in value.operands)
    known: dict[Value, Tensor] = {}
    for value in values:
        tensor = inputs.get(value.site, value.site.tensor) if value.kind is Kind.INPUT else value.tensor
        known[value] = computed(value, *map(known.__getitem__, value.operands)) if tensor is None else tensor
        yield value, known[value]
        for operand in value.operands:
            readers[operand] -= 1
            if not readers[operand]:
                del known[operand]


@torch.inference_mode()
def result_of(root: Value, inputs: Mapping[Source, Tensor] = {}) -> Tensor:
    return next(tensor for value, tensor in replayed(root, inputs) if value is root)
