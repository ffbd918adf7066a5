"""Runs the model under the recorder, with the data's tensors marked by their roles."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_edge_index

from ..errors import GlassgraphError
from . import algebra
from .calls import Notebook
from .graph import Attribute, Graph, private_copy
from .inference import Exits, Signature, squashed
from .origins import Endpoints, Origin, origin_of_attribute, origin_of_endpoints
from .recorder import Recorder, input_value
from .runner import Runner
from .tape import Value, ordered
from .taps import ELSEWHERE, Source, Tap


@dataclass(frozen=True)
class Recording:
    graph: Graph
    tensors: dict[Any, Tensor]
    values: dict[Any, Value]
    """What the model returned, as numbers and on the tape."""
    logits: dict[Any, Value]
    """The input of the softmax or sigmoid that made each, where one did."""
    dynamic: str | None
    read_as_numbers: set[Attribute]
    link_is_replaceable: bool
    precision: float
    signature: Signature


def record(runner: Runner, graph: Graph) -> Recording:
    notebook = Notebook(graph)
    with runner.turn(), torch.inference_mode():
        data = private_copy(graph.data, runner.device)
        _mark_inputs(notebook, data)
        _mark_node_tables(notebook, runner.model)
        recorder = Recorder(notebook)
        with _watching(runner.model, recorder), recorder, Exits(recorder.leaves):
            tensors = runner.outputs(data)
        values = {key: notebook.value(tensor) for key, tensor in tensors.items()}
        logits = {key: notebook.value(found.logits) for key, t in tensors.items() if (found := squashed(t))}
    for value in values.values():
        _refuse_unknown_inputs(value)
    precision, replaceable = notebook.precision, notebook.link_is_replaceable
    return Recording(
        graph,
        tensors,
        values,
        logits,
        notebook.dynamic,
        notebook.read_as_numbers,
        replaceable,
        precision,
        recorder.signature,
    )


def _mark_inputs(notebook: Notebook, data: Any) -> None:
    graph = notebook.graph
    for attribute in graph.attributes:
        store = graph.store(attribute.span.key, data)
        tensor = store[attribute.name]
        # One that the model was not seen to read is marked too, so that a later use does not go unnoticed.
        is_unread = attribute.role is None and tensor.is_floating_point() and tensor.layout is torch.strided
        if attribute.is_feature or is_unread:
            store[attribute.name] = tensor = tensor.to_dense()
            note = notebook.note(tensor)
            note.origin = origin_of_attribute(attribute, tensor)
            if tensor.is_floating_point():
                value = input_value(Source.whole(attribute, graph.tensor(attribute).to_dense()))
                note.value = algebra.reshape(value, tensor.shape)
    for key, span in graph.edge_spans.items():
        for name in ("edge_index", "edge_label_index"):
            if name in (store := graph.store(key, data)):
                endpoints = Endpoints(span, is_link=name != "edge_index")
                notebook.note(store[name]).origin = origin_of_endpoints(endpoints, store[name])
    for key, name in graph.schema.on(None):
        if not (tensor := graph.store(key, data)[name]).is_floating_point():
            notebook.note(tensor).origin = Origin(ELSEWHERE, partial(torch.full_like, tensor, -1))


def _mark_node_tables(notebook: Notebook, model: nn.Module) -> None:
    """Nodes with no features are known by their rows of an embedding table."""
    graph = notebook.graph
    tables = [module.weight for module in model.modules() if isinstance(module, nn.Embedding)]
    described = {a.span for a in graph.attributes if a.level == "node" and a.is_feature}
    for span in graph.node_spans.values():
        if graph.num_graphs == 1 and graph.schema.numbers_nodes and span not in described:
            for table in [table for table in tables if len(table) == span.count and not notebook.read(table)][
                :1
            ]:
                source = Source.whole(Attribute("", "node", span, "node_feature"), table.detach())
                notebook.note(table).value = input_value(source)


def _refuse_unknown_inputs(root: Value) -> None:
    for value in ordered(root):
        if isinstance(value.site, Source) and value.site.attribute.role is None:
            name, level = value.site.attribute.name, value.site.attribute.level
            raise GlassgraphError(
                f"The model reads `{name}` for some graphs only, so its role is not known. "
                f'Say it, as in roles={{"{name}": "{level}_feature"}}.'
            )


@contextmanager
def _watching(model: nn.Module, recorder: Recorder) -> Iterator[None]:
    """Tells the notebook which layer is running, and taps the messages of PyG's layers."""
    notebook = recorder.notebook
    places: list[tuple[str, bool]] = [("", False)]
    taps: list[Tap | None] = []

    def enter(name: str, module: nn.Module) -> None:
        inside = notebook.inside_layer or isinstance(module, MessagePassing)
        places.append((f"{name} ({type(module).__name__})" if name else "", inside))
        notebook.where, notebook.inside_layer = places[-1]

    def leave(*_: Any) -> None:
        places.pop()
        notebook.where, notebook.inside_layer = places[-1]

    def propagate(layer: Any, arguments: tuple[Any, ...]) -> None:
        edges, name = arguments[0], notebook.where or type(layer).__name__
        if not isinstance(edges, Tensor):
            endpoints, receiver_row = torch.stack(edges.coo()[:2]), 0
        elif edges.layout is not torch.strided:
            with recorder.aside():
                endpoints, receiver_row = to_edge_index(edges)[0], 0
        else:
            endpoints, receiver_row = edges, int(layer.flow == "source_to_target")
        origin = notebook.origin(endpoints)
        is_elsewhere = origin is not None and origin.source is ELSEWHERE
        taps.append(None if is_elsewhere else Tap(notebook.graph, name, endpoints, origin, receiver_row))

    def aggregate(layer: Any, arguments: tuple[dict[str, Any]]) -> None:
        if taps[-1]:
            taps[-1].aggregated_rows = arguments[0].get("dim_size", notebook.graph.num_nodes)

    def message(layer: Any, _: Any, messages: Any) -> Any:
        if not taps[-1] or not isinstance(messages, Tensor) or not messages.is_floating_point():
            return messages
        # A tensor of its own, since the layer may have returned one that it also uses elsewhere.
        with recorder.aside():
            tapped = torch.ops.aten.alias(messages)
        axis = layer.node_dim % messages.dim()
        notebook.note(tapped).value = algebra.gate(notebook.value(messages), axis, taps[-1])
        return tapped

    handles = []
    for name, module in model.named_modules():
        if not isinstance(module, torch.jit.ScriptModule):
            handles.append(module.register_forward_pre_hook(lambda module, _, name=name: enter(name, module)))
            handles.append(module.register_forward_hook(leave))
        if isinstance(module, MessagePassing):
            handles.append(module.register_propagate_forward_pre_hook(propagate))
            handles.append(module.register_aggregate_forward_pre_hook(aggregate))
            handles.append(module.register_message_forward_hook(message))
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()
