"""Runs many variations of one program side by side, within the memory budget.

`torch.vmap` keeps the copies apart whatever the model does, and computes what they share only once.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..errors import GlassgraphError
from .field import Field
from .program import Program

# A backward pass keeps every value, and makes a gradient for each.
BACKWARD_COST = 3
# Past this many numbers a chunk leaves the CPU's caches, and larger chunks are slower.
_CPU_CHUNK = 4_000_000


def capacity(field: Field) -> int:
    """How many numbers a chunk may compute."""
    numbers = field.context.settings.memory_mb * 2**20 // (2 * field.dtype.itemsize)
    return min(numbers, _CPU_CHUNK) if field.device.type == "cpu" else numbers


def require_affordable(field: Field, program: Program, runs: int, setting: str) -> None:
    limit, work = field.context.settings.max_work, runs * program.size
    if work > limit:
        raise GlassgraphError(
            f"This needs {runs:,} runs on a field of {len(field.nodes):,} nodes: {work:.1e} values, and the "
            f"limit is {limit:.1e}. {setting}, or raise GLASSGRAPH_MAX_WORK."
        )


def chunks(field: Field, program: Program, count: int, *, cost: int = 1, extra: int = 0) -> Iterator[slice]:
    """Slices of `count` copies. Each copy computes `cost` runs' worth of numbers, and `extra` more."""
    size = 1 if field.trace.opaque else max(1, capacity(field) // max(program.size * cost + extra, 1))
    for start in range(0, count, size):
        field.progress(start / count)
        yield slice(start, min(start + size, count))


def side_by_side(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """`function` of each row of `batches`, stacked."""
    if len(batches[0]) == 1:
        return function(*(batch[0] for batch in batches)).unsqueeze(0)
    result: Tensor = torch.vmap(function)(*batches)
    return result
