"""Finds the prediction in what the model returns, and makes sure that the tape reproduces it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..errors import GlassgraphError
from .arrays import Array, rows_of, to_array, to_tensor
from .graph import Graph, Span, private_copy
from .program import Program
from .recorder import input_value
from .recording import Recording, Runner
from .rows import Cut
from .tape import Kind, Value
from .taps import Source
from .trace import Trace, as_recorded, as_table, without_false_taps

_PROBED_ROWS = 8


def agree(ours: Tensor, theirs: Tensor, tolerance: float = 1e-4) -> bool:
    """Equal but for rounding, which is judged by the largest output."""
    if ours.shape != theirs.shape:
        return False
    left, right = ours.numpy(force=True), theirs.numpy(force=True)
    finite = np.isfinite(right)
    scale = np.abs(right[finite]).max(initial=0.0)
    return bool((np.abs(left[finite] - right[finite]) <= tolerance * scale + 1e-6).all())


def class_logits(outputs: Tensor) -> Tensor:
    """With a column for each class: a lone logit is that of class 1, against 0 for class 0."""
    return functional.pad(outputs, (1, 0)) if outputs.size(-1) == 1 else outputs


def winning_classes(outputs: Array) -> Array:
    return to_array(class_logits(torch.from_numpy(outputs)).argmax(-1))


class OutputReader:
    def __init__(self, runner: Runner, level: str) -> None:
        self._runner, self._level = runner, level
        self._escapes: str | None = None
        self._members: dict[Any, Any] = {}
        """For each predicted node type (None without types), its key in the model's result."""

    def traces(self, graph: Graph, *, verify: bool = False) -> dict[Any, Trace]:
        recording = self._runner.record(graph)
        self._members = self._members or self._choose(recording)
        traces = {key: self._trace(recording, key) for key in self._members}
        if verify and not all(map(self._reproduces, traces.values())):
            self._escapes = "the model computes outside PyTorch's operations, as NumPy code does"
            traces = {key: self._trace(recording, key) for key in self._members}
        return traces

    def _rows(self, graph: Graph, key: Any) -> int:
        if self._level == "node":
            return graph.node_spans[key].count
        return graph.num_graphs if self._level == "graph" else 2

    def _choose(self, recording: Recording) -> dict[Any, Any]:
        graph, tensors = recording.graph, recording.tensors
        keys = list(graph.node_spans) if self._level == "node" else [None]
        if graph.typed and self._level == "node":
            if named := {key: key for key in keys if key in tensors}:
                return dict(sorted(named.items(), key=lambda item: "y" not in graph.data[item[0]]))
            keys = [key for key in keys if "y" in graph.data[key]] or keys
        fits = [
            (key, member)
            for key in keys
            for member, tensor in tensors.items()
            if tensor.is_floating_point() and _has_rows(tensor, self._rows(graph, key))
        ]
        if len(fits) == 1:
            return dict(fits)
        found = ", ".join(f"{list(t.shape)} of {t.dtype}" for t in tensors.values()) or "no tensor"
        if fits:
            raise GlassgraphError(f"The model returns {found}. Say which is the prediction, as in output=0.")
        remedy = "Check `task`"
        if self._level == "link":
            remedy = (
                "Score the links in `data.edge_label_index`, with forward=lambda model, data: ... if need be"
            )
        raise GlassgraphError(
            f"A {self._level} task needs real numbers with a row for each {self._level}, "
            f"and the model returns {found}. {remedy}."
        )

    def _trace(self, recording: Recording, key: Any) -> Trace:
        graph, member = recording.graph, self._members[key]
        rows, span = self._rows(graph, key), graph.node_spans[key] if self._level == "node" else None
        value, outputs = recording.values[member], self._table(recording.tensors[member], rows)
        trace = Trace(
            graph, without_false_taps(as_table(value, rows)), self._level, span, self._runner.device
        )
        trace.link_is_replaceable = recording.link_is_replaceable
        if self._escapes:
            trace = self._opaque(graph, span, trace.root.shape, self._escapes)
            trace.escapes = True
        elif recording.dynamic:
            reason = f"the feature values decide the structure at {recording.dynamic}"
            trace.stand_in = self._opaque(graph, span, trace.root.shape, reason)
        trace.outputs = trace.replayed.outputs = outputs.cpu().clone()
        return trace

    def call(self, data: Any, span: Span | None, rows: int, runner: Runner | None = None) -> Tensor:
        """The raw outputs of the model itself, as a table."""
        return self._table((runner or self._runner).call(data)[self._members[span and span.key]], rows)

    def _table(self, outputs: Tensor, rows: int) -> Tensor:
        if not _has_rows(outputs, rows):
            raise GlassgraphError(f"The model returns {list(outputs.shape)} for {rows} {self._level}s.")
        return outputs.reshape(rows, -1)

    def _opaque(self, graph: Graph, span: Span | None, shape: tuple[int, ...], reason: str) -> Trace:
        """A tape of one step, which calls the model."""
        attributes = [a for a in graph.attributes if a.name in ("x", "edge_attr", "pos")]
        sources = [
            Source.whole(a, graph.tensor(a)) for a in attributes if graph.tensor(a).is_floating_point()
        ]

        def model(*inputs: Tensor) -> Tensor:
            return self.call(
                self._with_inputs(graph, dict(zip(sources, inputs, strict=True))), span, shape[0]
            )

        operands = tuple(map(input_value, sources))
        call = Value(Kind.OTHER, "forward", shape, operands, model, None, (None,) * len(operands))
        trace = Trace(graph, as_table(call, shape[0]), self._level, span, self._runner.device)
        trace.opaque = reason
        return trace

    def _with_inputs(self, graph: Graph, inputs: dict[Source, Tensor]) -> Any:
        data = private_copy(graph.data, self._runner.device)
        for source, tensor in inputs.items():
            graph.store(source.attribute.span.key, data)[source.attribute.name] = tensor.clone()
        return data

    def _reproduces(self, trace: Trace) -> bool:
        """Compares slices of the tape with the model itself, on features that the recording never saw."""
        graph, count = trace.graph, len(trace.outputs)
        sources: list[Source] = [value.site for value in trace.inputs]
        embedded = {source.attribute for source in sources if source.columns is not None}
        changed: dict[Source, Tensor] = {}
        if trace.replayed is trace:
            known = {source.attribute: source for source in sources}
            generator = torch.Generator().manual_seed(0)
            for attribute in (a for a in graph.attributes if a not in embedded):
                tensor = graph.tensor(attribute)
                if tensor.is_floating_point() and (attribute in known or attribute.name == "x"):
                    factors = torch.rand(tensor.shape, generator=generator, device="cpu").to(tensor) + 0.5
                    changed[known.get(attribute) or Source.whole(attribute, tensor)] = tensor * factors
        with torch.no_grad():
            expected = self.call(self._with_inputs(graph, changed), trace.span, count)
            plan = trace.plan(as_recorded)
            for row in np.unique(
                np.linspace(0, count - 1, _PROBED_ROWS if plan.separable else 1).astype(int)
            ):
                program = Program(plan, Cut.of(np.array([row])))
                inputs = [
                    changed[feed.source][
                        to_tensor(rows_of(feed.owners) - feed.source.attribute.span.start, plan.device)
                    ]
                    if feed.source in changed
                    else feed.tensor
                    for feed in program.feeds
                ]
                if not agree(program.run(inputs)[0], expected[row], tolerance=1e-3):
                    return False
        return True


def _has_rows(tensor: Tensor, rows: int) -> bool:
    if rows == 1:
        return tensor.dim() < 2 or len(tensor) == 1
    return tensor.dim() in (1, 2) and len(tensor) == rows
