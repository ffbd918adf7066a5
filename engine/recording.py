"""Runs the model on a graph, with or without the recorder."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_edge_index

from ..errors import GlassgraphError
from . import algebra
from .calls import Notebook
from .graph import Attribute, Graph, private_copy
from .inference import Exits, Inference, logits_of
from .model import Forward, members
from .origins import Endpoints, origin_of_attribute, origin_of_endpoints
from .recorder import Recorder, input_value
from .tape import Value
from .taps import Source, Tap

Rescaling = tuple[list[float], list[float]] | None
"""The scale and offset that turn a regression's outputs into their real unit."""

_LABELS = ("y", "node_truth", "edge_truth")


@dataclass(frozen=True)
class Recording:
    graph: Graph
    tensors: dict[Any, Tensor]
    values: dict[Any, Value]
    """What the model returned, as numbers and on the tape."""
    dynamic: str | None
    link_is_replaceable: bool


class Runner:
    """Owns a copy of the model. Layers keep state between their calls, so one thread runs it at a time."""

    def __init__(
        self,
        model: nn.Module,
        forward: Forward,
        output: Any,
        classifies: bool,
        device: torch.device,
        unit: Rescaling = None,
    ) -> None:
        self._pristine, self.model, self.device = model, copy.deepcopy(model), device
        self._forward, self.output, self._classifies = forward, output, classifies
        self.unit = unit
        self._lock = threading.Lock()

    def twin(self) -> "Runner":
        """The same on a copy of its own, for code that may leave something behind on the model."""
        return Runner(self._pristine, self._forward, self.output, self._classifies, self.device, self.unit)

    def call(self, data: Any) -> dict[Any, Tensor]:
        """The model's raw outputs. It may write into `data`."""
        with self._lock, torch.inference_mode(not torch.is_grad_enabled()), Inference():
            return self._call(data)

    def _call(self, data: Any) -> dict[Any, Tensor]:
        try:
            # Hand-written layers often create tensors without naming a device.
            with self.device, torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                result = self._forward(self.model, data)
        except (GlassgraphError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise GlassgraphError(
                f"The model failed on this data with {type(error).__name__}: {error}. Check that they belong "
                "together, or say how to call it with forward=lambda model, data: ..."
            ) from error
        tensors = members(result, self.output)
        finish = logits_of if self._classifies else self._rescaled
        return {key: finish(tensor) for key, tensor in tensors.items()}

    def _rescaled(self, outputs: Tensor) -> Tensor:
        if self.unit is None or not outputs.is_floating_point():
            return outputs
        scale, offset = (outputs.new_tensor(numbers) for numbers in self.unit)
        columns = outputs.size(-1) if outputs.dim() else 1
        if not {len(scale), len(offset)} <= {1, columns}:
            raise GlassgraphError(
                f"`scale` and `offset` must each be one number, or {columns}: one for each output."
            )
        return outputs * scale + offset

    def record(self, graph: Graph) -> Recording:
        notebook = Notebook(graph)
        with self._lock, torch.inference_mode():
            data = private_copy(graph.data, self.device)
            self._mark_inputs(notebook, data)
            with _watching(self.model, notebook), Recorder(notebook) as recorder, Exits(recorder.leaves):
                tensors = self._call(data)
            values = {key: notebook.value(tensor) for key, tensor in tensors.items()}
        return Recording(graph, tensors, values, notebook.dynamic, notebook.link_is_replaceable)

    def _mark_inputs(self, notebook: Notebook, data: Any) -> None:
        graph = notebook.graph
        for attribute in graph.attributes:
            tensor = graph.tensor(attribute, data)
            # A single number for each edge is a weight: part of the structure, like a degree.
            is_weight = tensor.is_floating_point() and tensor.dim() == 1 and attribute.name != "x"
            if attribute.name in _LABELS or attribute.name.endswith("_mask") or is_weight:
                continue
            note = notebook.note(tensor)
            note.origin = origin_of_attribute(attribute, tensor)
            if tensor.is_floating_point():
                note.value = input_value(Source.whole(attribute, graph.tensor(attribute)))
        for key, span in graph.edge_spans.items():
            for name in ("edge_index", "edge_label_index"):
                if name in (store := graph.store(key, data)):
                    endpoints = Endpoints(span, is_link=name != "edge_index")
                    notebook.note(store[name]).origin = origin_of_endpoints(endpoints, store[name])
        # Nodes with no features are known by their rows of an embedding table.
        tables = [module.weight for module in self.model.modules() if isinstance(module, nn.Embedding)]
        for key, span in graph.node_spans.items():
            if graph.num_graphs == 1 and not {"x", "z", "pos"} & set(graph.store(key).keys()):
                for table in [
                    table for table in tables if len(table) == span.count and not notebook.read(table)
                ][:1]:
                    source = Source.whole(Attribute("", "node", span), table.detach())
                    notebook.note(table).value = input_value(source)


@contextmanager
def _watching(model: nn.Module, notebook: Notebook) -> Iterator[None]:
    """Tells the notebook which layer is running, and taps the messages of PyG's layers."""
    places: list[tuple[str, bool]] = [("", False)]
    taps: list[Tap] = []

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
            endpoints, receiver_row = to_edge_index(edges)[0], 0
        else:
            endpoints, receiver_row = edges, int(layer.flow == "source_to_target")
        taps.append(Tap(notebook.graph, name, endpoints, notebook.origin(endpoints), receiver_row))

    def aggregate(layer: Any, arguments: tuple[dict[str, Any]]) -> None:
        taps[-1].aggregated_rows = arguments[0].get("dim_size", notebook.graph.num_nodes)

    def message(layer: Any, _: Any, messages: Any) -> Any:
        if not isinstance(messages, Tensor) or not messages.is_floating_point():
            return messages
        # A tensor of its own, since the layer may have returned one that it also uses elsewhere.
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
