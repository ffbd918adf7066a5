"""Finds the prediction in what the model returns, and makes sure that each tape reproduces it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import GlassgraphError
from ..task import Task
from .arrays import rows_of, to_tensor
from .graph import Graph, Span
from .inference import Inference
from .labels import kind_of_labels
from .opaque import opaque_root, with_inputs
from .precision import widened
from .program import Program
from .readout import Readout, read
from .recording import Recording, record
from .replay import result_of
from .rows import Cut
from .runner import Runner
from .tape import OUTSIDE, Value
from .taps import Source, add_built_edges
from .trace import Trace, as_recorded, as_table, with_geometry_held, without_false_taps

_PROBED_ROWS = 8
_UNSEEN = "the model computes in a way that cannot be recorded"


def agree(ours: Tensor, theirs: Tensor, tolerance: float = 1e-4, rounding: Any = 1e-6) -> bool:
    """Equal but for rounding, which is judged by the largest output."""
    if ours.shape != theirs.shape:
        return False
    left, right = ours.numpy(force=True), theirs.numpy(force=True)
    finite = np.isfinite(right)
    allowed = (
        tolerance * np.abs(right[finite]).max(initial=0.0) + np.broadcast_to(rounding, right.shape)[finite]
    )
    return bool((np.abs(left[finite] - right[finite]) <= allowed).all())


class OutputReader:
    """Learns from the first recording which of the model's results is the prediction, and what it means."""

    def __init__(
        self,
        runner: Runner,
        asked: Task,
        edge_type: Any,
        return_type: str | None,
        graphs: Sequence[Any],
        samples: Callable[[], list[Graph]],
        first: Graph,
    ) -> None:
        """`edge_type` is that of the predicted edges or links. `samples` gives further graphs to look at."""
        self._runner, self._level, self._edge_type = runner, asked.level, edge_type
        recording = record(runner, first)
        self._members = self._choose(recording)
        """For each predicted node type (None without types), its key in the model's result."""
        key, member = next(iter(self._members.items()))

        def more() -> list[Tensor]:
            with torch.no_grad():
                results = [
                    (runner.journal(graph.data)[1][member], self.rows(graph, key)) for graph in samples()
                ]
            return [widened(output).reshape(rows, -1) for output, rows in results if _has_rows(output, rows)]

        self.readout: Readout = read(
            asked,
            return_type,
            recording.tensors[member],
            as_table(recording.values[member], self.rows(first, key)),
            more,
            lambda columns: kind_of_labels(graphs, key or edge_type, self._level, columns),
        )
        self._is_unseen = False
        self.first = self._traces(recording)
        if not all(map(self._follows_changes, self.first.values())):
            self._is_unseen = True
            self.first = self._traces(recording)

    def traces(self, graph: Graph) -> dict[Any, Trace]:
        return self._traces(record(self._runner, graph))

    def _traces(self, recording: Recording) -> dict[Any, Trace]:
        traces = {key: self._trace(recording, key) for key in self._members}
        if not recording.graph.typed and recording.graph.num_graphs == 1:
            add_built_edges(recording.graph, [gate.site for trace in traces.values() for gate in trace.taps])
        return traces

    def rows(self, graph: Graph, key: Any) -> int:
        """How many predictions the model makes on a graph."""
        if self._level == "link":
            return int(graph.store(self._edge_type).edge_label_index.size(1))
        if self._level == "edge":
            return graph.edge_spans[self._edge_type].count
        return graph.node_spans[key].count if self._level == "node" else graph.num_graphs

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
            if tensor.is_floating_point() and _has_rows(tensor, self.rows(graph, key))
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
            f"A task on {self._level}s needs real numbers with a row for each {self._level}, "
            f"and the model returns {found}. {remedy}."
        )

    def _trace(self, recording: Recording, key: Any) -> Trace:
        graph, member, readout = recording.graph, self._members[key], self.readout
        rows, span = self.rows(graph, key), graph.node_spans[key] if self._level == "node" else None
        returned = recording.tensors[member]
        with torch.inference_mode():
            outputs = self._logits(returned, rows)
        is_direct = readout.is_direct and member in recording.logits
        if is_direct != readout.is_direct or not readout.matches(outputs, returned):
            raise GlassgraphError(
                f"The outputs for this graph are not what they were for the first. {readout} "
                "Check `task` and `return_type`."
            )
        value = as_table((recording.logits if is_direct else recording.values)[member], rows)
        root = as_table(readout.on_tape(value, outputs.dtype), rows) if readout.converts else value

        def traced(root: Value, opaque: str | None = None) -> Trace:
            trace = Trace(graph, root, self._level, span, self._runner.device)
            trace.opaque, trace.outputs = opaque, outputs.cpu().clone()
            trace.precision, trace.signature = recording.precision, recording.signature
            return trace

        def as_one_call(reason: str) -> Trace:
            # A real number that the model also reads as such is changed itself, and not where it is embedded.
            sources = [v.site for v in trace.inputs if v.site.attribute not in recording.read_as_numbers]
            root = opaque_root(graph, sources, lambda data: self.call(data, span, rows), outputs)
            return traced(root, reason)

        root = without_false_taps(root, is_dynamic=bool(recording.dynamic))
        trace = traced(with_geometry_held(root, graph))
        outside = next((OUTSIDE[value.name] for value in trace.values if value.name in OUTSIDE), None)
        if outside or self._is_unseen or not self._reproduces(trace):
            trace = as_one_call(f"the model computes {outside}" if outside else _UNSEEN)
            trace.escapes = True
        elif recording.dynamic:
            trace.stand_in = as_one_call(f"the feature values decide the structure at {recording.dynamic}")
        trace.link_is_replaceable = recording.link_is_replaceable
        return trace

    def call(
        self,
        data: Any,
        span: Span | None,
        rows: int,
        runner: Runner | None = None,
        mode: Inference | None = None,
    ) -> Tensor:
        """The raw outputs of the model itself, as a table."""
        return self._logits((runner or self._runner).call(data, mode)[self._members[span and span.key]], rows)

    def _logits(self, outputs: Tensor, rows: int) -> Tensor:
        if not _has_rows(outputs, rows):
            raise GlassgraphError(f"The model returns {list(outputs.shape)} for {rows} {self._level}s.")
        return self.readout.logits(outputs, rows)

    def agree(self, ours: Tensor, theirs: Tensor, trace: Trace, tolerance: float = 1e-4) -> bool:
        """As `agree`, with the allowance that this model's precision needs."""
        if agree(ours, theirs, tolerance):
            return True
        return agree(ours, theirs, tolerance, self.readout.slack(theirs.numpy(force=True)) + trace.rounding)

    def _reproduces(self, trace: Trace) -> bool:
        """Whether the tape gives the outputs that it was recorded with."""
        try:
            replayed = result_of(trace.root).cpu()
        except (RuntimeError, IndexError, TypeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            return False
        if not self.agree(replayed, trace.outputs, trace):
            return False
        if self.readout.converts and not trace.precision:
            # The tape tells apart probabilities that the model rounds to 1.
            trace.outputs = replayed.clone()
        return True

    def _follows_changes(self, trace: Trace) -> bool:
        """Compares slices of the tape with the model itself, on features that the recording never saw.

        The recorder sees whatever goes through PyTorch. This is for code that reads a tensor's memory.
        """
        if trace.replayed.opaque:
            return True
        graph, count = trace.graph, len(trace.outputs)
        sources: dict[Any, Source] = {value.site.attribute: value.site for value in trace.inputs}
        generator, changed = torch.Generator().manual_seed(0), {}
        for attribute in (
            a for a in graph.attributes if a.is_feature and graph.tensor(a).is_floating_point()
        ):
            source = sources.get(attribute) or Source.whole(attribute, graph.tensor(attribute).to_dense())
            if source.columns is None:
                factors = torch.rand(source.tensor.shape, generator=generator, device="cpu") + 0.5
                scaled = source.tensor * factors.to(source.tensor)
                changed[source] = widened(scaled.to(graph.tensor(attribute).dtype))
        with torch.no_grad():
            expected = self.call(with_inputs(graph, changed), trace.span, count)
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
                if not self.agree(program.run(inputs)[0], expected[row], trace, 1e-3):
                    return False
        return True


def _has_rows(tensor: Tensor, rows: int) -> bool:
    if rows == 1:
        return tensor.numel() == max(tensor.shape, default=1) or len(tensor) == 1
    # Dense layers put an axis of length one in front.
    shape = tensor.shape[1:] if tensor.dim() > 1 and len(tensor) == 1 else tensor.shape
    return len(shape) in (1, 2) and shape[0] == rows
