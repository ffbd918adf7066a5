"""Follows the entries of the user's tensors through indexing and reshaping.

Layers drop, add and reorder edges, and slice integer features before embedding them. Applying the same
moves to a tensor of entry numbers tells exactly which edge or feature ends up where.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .graph import Attribute, Span

MOVES = frozenset(
    "alias broadcast_to cat chunk clone contiguous detach expand expand_as flatten flip gather index "
    "index_select masked_select narrow numpy_T permute repeat reshape select slice split split_with_sizes "
    "squeeze stack t transpose unbind unsqueeze view view_as".split()
)
CASTS = frozenset({"to", "_to_copy", "type_as"})


@dataclass(frozen=True)
class Endpoints:
    """An `edge_index`, or the link being scored. Its entries are numbered 2 × edge + row."""

    span: Span
    is_link: bool = False


@dataclass(frozen=True)
class Origin:
    """`entries()` has the shape of the tensor; it is −1 where the model supplied the entry itself."""

    source: Attribute | Endpoints
    entries: Callable[[], Tensor]


def origin_of_attribute(attribute: Attribute, tensor: Tensor) -> Origin:
    shape, device = tensor.shape, tensor.device
    return Origin(attribute, lambda: torch.arange(shape.numel(), device=device).view(shape))


def origin_of_endpoints(endpoints: Endpoints, tensor: Tensor) -> Origin:
    start, count, device = endpoints.span.start, tensor.size(1), tensor.device
    return Origin(
        endpoints,
        lambda: torch.arange(2 * start, 2 * (start + count), device=device).view(count, 2).t().contiguous(),
    )


def _copied(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [_copied(item) for item in argument]
    return argument.clone() if isinstance(argument, Tensor) else argument


def moved(
    operation: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    origins: list[Origin | None],
    part: int | None,
) -> Origin:
    """The origin of the result of a move. `origins` belong to the tensors of its first argument."""
    source = next(origin.source for origin in origins if origin)
    # Indices are copied, since the model may write to them before the entries are asked for.
    joins, rest = not isinstance(args[0], Tensor), _copied(args[1:])
    layouts = [(tensor.shape, tensor.device) for tensor in (args[0] if joins else args[:1])]

    @cache
    def entries() -> Tensor:
        parts = [
            origin.entries() if origin and origin.source == source else torch.full(shape, -1, device=device)
            for origin, (shape, device) in zip(origins, layouts, strict=True)
        ]
        result = operation(parts if joins else parts[0].contiguous(), *rest, **kwargs)
        numbered: Tensor = result if part is None else result[part]
        return numbered

    return Origin(source, entries)
