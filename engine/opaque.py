"""A tape of one step that calls the model itself, for when its recording cannot be replayed."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .graph import Graph, private_copy
from .recorder import input_value
from .tape import Kind, Value
from .taps import Source
from .trace import as_table


def with_inputs(graph: Graph, inputs: dict[Source, Tensor]) -> Any:
    """A copy of the data with other numbers in some of its attributes."""
    data = private_copy(graph.data, None)
    for source, tensor in inputs.items():
        store, name = graph.store(source.attribute.span.key, data), source.attribute.name
        store[name] = tensor.to(store[name].dtype, copy=True).reshape(store[name].shape)
    return data


class _Embeddings(TorchFunctionMode):
    """Puts other numbers in the place of embedded integers. Each is known by its recorded numbers."""

    def __init__(self, inputs: dict[Source, Tensor]) -> None:
        super().__init__()
        self._waiting = dict(inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        reads_integers = any(isinstance(arg, Tensor) and not arg.is_floating_point() for arg in args)
        if reads_integers and isinstance(result, Tensor) and result.is_floating_point():
            for source in self._waiting:
                if result.shape == source.tensor.shape and torch.equal(
                    result.to(source.tensor), source.tensor
                ):
                    return self._waiting.pop(source).to(result.dtype, copy=True)
        return result


def opaque_root(
    graph: Graph, recorded: list[Source], call: Callable[[Any], Tensor], outputs: Tensor
) -> Value:
    """`recorded` are the inputs that the recording saw, and `call` gives the outputs for some data."""
    embedded = [source for source in recorded if source.columns is not None]
    floats = [a for a in graph.attributes if a.is_feature and graph.tensor(a).is_floating_point()]
    whole = [Source.whole(a, graph.tensor(a).to_dense()) for a in floats]
    # A category that is stored as a real number is changed where it is embedded.
    whole = [source for source in whole if all(source.attribute != other.attribute for other in embedded)]

    def model(*inputs: Tensor) -> Tensor:
        data = with_inputs(graph, dict(zip(whole, inputs, strict=False)))
        with (
            _Embeddings(dict(zip(embedded, inputs[len(whole) :], strict=True))) if embedded else nullcontext()
        ):
            return call(data)

    operands = tuple(map(input_value, [*whole, *embedded]))
    value = Value(Kind.OTHER, "forward", tuple(outputs.shape), operands, model, None, (None,) * len(operands))
    return as_table(value, len(outputs))
