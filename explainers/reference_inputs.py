"""The `baseline` setting: the features that a path starts from, as users give them and as tensors."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import BeforeValidator
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import copies_of, rows_of, to_tensor
from ..engine.field import Field
from ..engine.program import Feed
from ..engine.taps import Source
from ..engine.trace import Trace
from ..errors import GlassgraphError, unknown

_MEAN_OF_GRAPHS = 256
_FORMS = 'Give "zero", "mean", a number, a row or a table like `x`, or a dict of those by attribute'

Single = Literal["zero", "mean"] | float | tuple[float, ...] | tuple[tuple[float, ...], ...]
Given = Single | tuple[tuple[str, Single], ...]


def _frozen(given: Any) -> Given:
    """Settings are hashed and written as JSON, so tensors become tuples, and a dict its sorted pairs."""
    if isinstance(given, list | tuple) and given and all(map(_is_named, given)):
        given = dict(given)
    if isinstance(given, Mapping):
        return tuple(sorted((str(name), _single(value)) for name, value in given.items())) or "zero"
    return _single(given)


def _is_named(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _single(given: Any) -> Single:
    if given is None or isinstance(given, str):
        if given in (None, "zero", "mean"):
            return "mean" if given == "mean" else "zero"
        # An address, a form and a flag give a row as one text, such as "0.5,0,1".
        words = given.replace(",", " ").split()
        given = words[0] if len(words) == 1 else words
    with suppress(TypeError, ValueError, RuntimeError):
        plain = given.detach().to_dense().cpu().double().numpy() if isinstance(given, Tensor) else given
        numbers = np.asarray(plain, dtype=np.float64)
        if numbers.size and np.isfinite(numbers).all():
            if numbers.ndim == 0:
                return float(numbers) or "zero"
            if numbers.ndim == 1:
                return tuple(numbers.tolist())
            return tuple(map(tuple, numbers.reshape(len(numbers), -1).tolist()))
    raise ValueError(_FORMS)


Baseline = Annotated[
    Given,
    BeforeValidator(_frozen),
    setting(description="Where the features start: zero, mean, a number, or a number for each column of x."),
]


def baseline_tensors(field: Field, feeds: list[Feed], baseline: Given) -> list[Tensor]:
    """A tensor like each dense feed's. An input that the baseline does not name starts from zero."""
    names = [_name(feed.source) for feed in feeds]
    known = dict.fromkeys(_name(value.site) for value in field.trace.inputs)
    given: dict[str, Any]
    if not isinstance(baseline, tuple):
        given = dict.fromkeys(known, baseline)
    else:
        pairs: Any = baseline if _is_named(baseline[0]) else [("x", baseline)]
        # A node type stands for its `x`, as in PyG's `x_dict`.
        given = {f"{name}.x" if f"{name}.x" in known else name: value for name, value in pairs}
    for name in given.keys() - known.keys():
        raise unknown("input of `baseline`", name, known)
    return [
        _tensor(field, feed, given.get(name, "zero")).to(feed.tensor).expand_as(feed.tensor)
        for name, feed in zip(names, feeds, strict=True)
    ]


def _name(source: Source) -> str:
    key, name = source.attribute.span.key, source.attribute.name or "embedding"
    return name if key is None else f"{key if isinstance(key, str) else '__'.join(key)}.{name}"


def _tensor(field: Field, feed: Feed, given: Single) -> Tensor:
    source = feed.source
    if given == "zero":
        return feed.tensor.new_zeros(())
    if given == "mean":
        means = field.context.keep((_means, field.trace.node_type), lambda: _means(field))
        if (key := _keys(field.trace)[source]) not in means:
            raise GlassgraphError(f"The data set gives no mean for {_name(source)}. Give another `baseline`.")
        return means[key]
    if _is_looked_up(field, source):
        raise GlassgraphError(
            f'{_name(source)} holds integers that the model looks up, so its `baseline` is "zero" or "mean", '
            "of their vectors. To give numbers for other inputs, name those in a dict."
        )
    numbers = torch.tensor(given, dtype=feed.tensor.dtype, device=field.device)
    if numbers.dim() == 0:
        return numbers
    table = numbers.view(-1, 1) if numbers.dim() == 1 and source.width == 1 else torch.atleast_2d(numbers)
    rows = _rows(field, feed, *table.shape)
    picked = table[rows] if source.columns is None else table[rows][:, source.columns]
    return picked.reshape(feed.tensor.shape)


def _is_looked_up(field: Field, source: Source) -> bool:
    """Integers that are merely cast to real numbers keep their values."""
    if source.columns is None:
        return False
    integers = field.graph.tensor(source.attribute).reshape(-1, source.width)
    read = integers[source.owners - source.attribute.span.start][:, source.columns].flatten()
    return not source.tensor.flatten().equal(read.to(source.tensor))


def _rows(field: Field, feed: Feed, length: int, width: int) -> Tensor:
    """Which row of the user's table belongs to each row of the feed."""
    attribute, graph = feed.source.attribute, field.graph
    members = rows_of(field.graphs)
    if graph.typed:
        firsts, counts = np.full(field.count, attribute.span.start), np.array([attribute.span.count])
    else:
        starts = dict(zip(("node", "edge"), graph.starts, strict=True)).get(
            attribute.level, np.arange(graph.num_graphs + 1)
        )
        firsts, counts = starts[members], np.diff(starts)[members]
    if width != feed.source.width or not (length == 1 or (counts == length).all()):
        raise GlassgraphError(
            f"The `baseline` of {_name(feed.source)} is {length} × {width}. Give one row of "
            f"{feed.source.width} numbers, or such a row for each {attribute.level} of the explained graph."
        )
    return to_tensor((rows_of(feed.owners) - firsts[copies_of(feed.owners)]) * (length > 1), field.device)


def _keys(trace: Trace) -> dict[Source, tuple[Any, ...]]:
    """What identifies each input in every recording of the model. One attribute may be looked up twice."""
    keys: dict[Source, tuple[Any, ...]] = {}
    for source in (value.site for value in trace.inputs):
        kind = _name(source), source.tensor.shape[1:]
        keys[source] = kind, sum(key[0] == kind for key in keys.values())
    return keys


def _means(field: Field) -> dict[tuple[Any, ...], Tensor]:
    """Over the whole graph, or over graphs from all parts of the data set."""
    binding, traces = field.context.binding, [field.trace]
    if binding.graphs is not None:
        positions = np.unique(np.linspace(0, len(binding.graphs) - 1, _MEAN_OF_GRAPHS).round().astype(int))
        traces = [trace.replayed for trace, _ in binding.together(positions.tolist())]
    rows: dict[tuple[Any, ...], list[Tensor]] = {}
    for trace in traces:
        for source, key in _keys(trace).items():
            rows.setdefault(key, []).append(source.tensor)
    return {key: torch.cat(parts).mean(0) for key, parts in rows.items()}
