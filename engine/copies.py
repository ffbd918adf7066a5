"""Runs many variations of one program side by side, within the memory budget.

`torch.vmap` keeps the copies apart whatever the model does, and computes what they share only once.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from ..errors import GlassgraphError
from .algebra import under_vmap
from .field import Field
from .precision import without_autocast
from .program import Program

# A backward pass keeps every value, and makes a gradient for each.
BACKWARD_COST = 3
# Past this many numbers a chunk leaves the CPU's caches, and larger chunks are slower.
_CPU_CHUNK = 4_000_000
_JOBS_ON_A_GPU, _MOST_HALVINGS = 8, 12

T = TypeVar("T")
P = ParamSpec("P")
_halvings = ContextVar("halvings", default=0)


def capacity(field: Field) -> int:
    """How many numbers a chunk may compute."""
    settings, device = field.context.settings, field.device
    budget = settings.memory_mb * 2**20
    if device.type == "cuda" and "memory_mb" not in settings.model_fields_set:
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = (torch.cuda.mem_get_info(device)[0] + reusable) // _JOBS_ON_A_GPU
    numbers = budget // (2 * field.dtype.itemsize)
    return affordable(min(numbers, _CPU_CHUNK) if device.type == "cpu" else numbers)


def affordable(size: int) -> int:
    """A batch's size, halved for each time that the work under way ran out of memory."""
    return size >> _halvings.get()


def halving(work: Callable[P, T]) -> Callable[P, T]:
    """Makes `work` start again, in batches of half the size, for as long as the device runs out of memory."""

    @wraps(work)
    def persist(*arguments: P.args, **keywords: P.kwargs) -> T:
        for halvings in range(_halvings.get(), _MOST_HALVINGS):
            token = _halvings.set(halvings)
            try:
                with without_autocast():
                    return work(*arguments, **keywords)
            except torch.OutOfMemoryError:
                pass
            finally:
                _halvings.reset(token)
            # Only now, since the exception held on to the tensors.
            torch.cuda.empty_cache()
        raise GlassgraphError(
            "The device ran out of memory, even in small batches. Free some, or use device='cpu'."
        )

    return persist


def require_affordable(field: Field, program: Program, runs: int, setting: str) -> None:
    what = f"This needs {runs:,} runs on a field of {len(field.nodes):,} nodes:"
    require_within(field.context.settings.max_work, runs * program.size, what, setting)


def require_within(limit: int, work: int, what: str, remedy: str) -> None:
    if work > limit:
        raise GlassgraphError(
            f"{what} {work:.1e} values, and the limit is {limit:.1e}. {remedy}, or raise GLASSGRAPH_MAX_WORK."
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
    token = under_vmap.set(True)
    try:
        result: Tensor = torch.vmap(function)(*batches)
    finally:
        under_vmap.reset(token)
    return result
