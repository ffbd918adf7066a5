"""Ties a model to its data: finds the trace and the output row behind each target, and checks the tape."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any
from weakref import proxy

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData

from ..errors import GlassgraphError
from ..task import Task
from .arrays import Array, to_array
from .graph import Graph, batch_of, private_copy
from .model import Forward, bind_forward, copy_model, with_fitting_types
from .outputs import OutputReader, agree
from .program import Program
from .recording import Rescaling, Runner
from .rows import Cut
from .trace import Trace, as_recorded

# Small graphs are recorded many at a time, so that a click only slices.
_MOST_NODES, _SHARD_GRAPHS, _SHARD_NUMBERS = 15_000, 128, 64_000_000
_KEPT_TRACES, _MOST_KEPT_TRACES = 128, 2_048


@dataclass(frozen=True, slots=True)
class Target:
    trace: Trace
    row: int
    """Of the trace's outputs."""
    member: int = 0
    """Which graph of the trace's batch."""
    focus: tuple[int, ...] = ()
    """The explained node, or the two ends of the link, in the trace's flat numbering."""


class Binding:
    def __init__(
        self,
        model: nn.Module,
        data: Any,
        task: Task,
        forward: Forward | None,
        output: int | str | None,
        device: torch.device,
        unit: Rescaling = None,
    ) -> None:
        level, classifies = task.level, task.has_probabilities
        self.level, self.classifies, self.device = level, classifies, device
        self.graphs: Sequence[Any] | None = None if isinstance(data, Data | HeteroData) else _data_set(data)
        if self.graphs is None and level == "graph":
            self.graphs = data.to_data_list() if isinstance(data, Batch) else [data]
        self._data: Any = private_copy(data, device) if self.graphs is None else None
        self.link_type: Any = _link_type(self._data) if level == "link" else None

        first = self._prepare([0] if self.graphs is not None else (0, 0) if level == "link" else None)
        private = copy_model(model, device)
        forward = with_fitting_types(forward or bind_forward(private, first.data), private, first.data)
        self.runner = Runner(private, forward, output, classifies, device, unit)
        self.reader = OutputReader(self.runner, level)
        # Weakly, so that the recordings are freed with their case, and not by a later collection.
        record = partial(Binding._record, proxy(self))
        self._traces: Callable[[Any], dict[Any, Trace]] = lru_cache(_KEPT_TRACES)(record)

        self.first = self.reader.traces(first, verify=True)
        self.trace = next(iter(self.first.values()))
        """A trace to ask about the model's architecture."""
        self.task = Task.named(task, self.trace.outputs.size(1))
        self._any_link = level == "link" and self._answers_any_link()
        self.batches = False
        """Whether the model gives each graph of a batch the answer that it gets alone."""
        room = 1 if self.graphs is None else self._room(first)
        self._shard = min(room, _SHARD_GRAPHS)
        if room > _SHARD_GRAPHS:
            self._traces = lru_cache(min(_KEPT_TRACES * room // _SHARD_GRAPHS, _MOST_KEPT_TRACES))(record)

    @property
    def records_each(self) -> bool:
        """Whether every graph, or every link, needs a recording of its own."""
        return self._shard == 1 if self.graphs is not None else self.level == "link" and not self._any_link

    def _prepare(self, part: Any) -> Graph:
        """The graph to record: the one graph, that with a link to score, or a batch of graphs."""
        if self.graphs is not None:
            return self.collate([self.graphs[position] for position in part])
        data = copy.copy(self._data)
        if part is not None:
            store = data if self.link_type is None else data[self.link_type]
            # Twice, because a model may squeeze away an axis of length one.
            store.edge_label_index = torch.tensor([part, part], device=self.device).t().contiguous()
        return Graph(data)

    def collate(self, graphs: list[Any]) -> Graph:
        try:
            return Graph(private_copy(batch_of(graphs), self.device))
        except (KeyError, RuntimeError, AttributeError, TypeError) as error:
            raise GlassgraphError(
                f"These graphs cannot be batched ({error}). Each must be a Data with the same attributes."
            ) from error

    def _record(self, part: Any) -> dict[Any, Trace]:
        return self.reader.traces(self._prepare(part))

    def _room(self, first: Graph) -> int:
        """How many graphs a recording can hold: one, unless each one's part can be cut out of the tape."""
        assert self.graphs is not None
        if len(self.graphs) < 2 or first.num_nodes > _MOST_NODES or first.typed or self.trace.replayed.opaque:
            return 1
        positions = tuple(np.unique(np.linspace(0, len(self.graphs) - 1, 4).astype(int)).tolist())
        try:
            together = self._traces(positions)[None]
            alone = torch.cat([self._traces((position,))[None].outputs for position in positions])
        except GlassgraphError:
            return 1
        plan = together.plan(as_recorded)
        self.batches = not together.replayed.opaque and agree(together.outputs, alone)
        if not self.batches or not plan.separable:
            return 1
        numbers = sum(prod(value.shape) for value in together.values if value.varies) // len(positions)
        size = max(_SHARD_NUMBERS // max(numbers, 1), 1)
        feeds = Program(plan, Cut.of(np.array([0]))).feeds
        nodes = [feed.owners for feed in feeds if feed.source.attribute.level == "node"]
        return size if all((owners < together.graph.starts[0][1]).all() for owners in nodes) else 1

    def _answers_any_link(self) -> bool:
        """Whether one recording serves every link, with other endpoints put in."""
        plan = self.trace.plan(as_recorded)
        if not self.trace.link_is_replaceable or not plan.separable or self.trace.replayed.opaque:
            return False
        link = tuple(span.count - 1 - side for side, span in enumerate(self.trace.graph.ends(self.link_type)))
        link = tuple(max(node, 0) for node in link)
        outputs = Program(plan, Cut.of(np.array([0]), np.array(link).reshape(2, 1))).run()
        return agree(outputs.cpu(), self._traces(link)[None].outputs[:1])

    def node(self, node: int, node_type: str | None = None) -> Target:
        trace = self.first[node_type]
        assert trace.span
        return Target(trace, node, focus=(trace.span.start + node,))

    def link(self, source: int, destination: int) -> Target:
        trace = self.trace if self._any_link else self._traces((source, destination))[None]
        spans = trace.graph.ends(self.link_type)
        return Target(trace, 0, focus=(spans[0].start + source, spans[1].start + destination))

    def member(self, position: int, node: int | None = None) -> Target:
        """A graph of the data set, or one of its nodes."""
        assert self.graphs is not None
        shard, member = divmod(position, self._shard)
        traces = self._traces(range(shard * self._shard, min((shard + 1) * self._shard, len(self.graphs))))
        return _within(next(iter(traces.values())), member, node)

    def together(self, positions: Sequence[int]) -> list[tuple[Trace, Cut]]:
        """Every prediction on some graphs of the data set, in as few recordings as will do."""
        parts = [positions] if self.batches else [[position] for position in positions]
        traces = [next(iter(self._record(part).values())) for part in parts]
        return [(trace, Cut(np.arange(len(trace.outputs)))) for trace in traces]

    def stranger(self, graph: Any, node: int | None = None) -> Target:
        """A graph from outside the data set."""
        return _within(next(iter(self.reader.traces(self.collate([graph])).values())), 0, node)

    def outputs(self, targets: Sequence[Target]) -> Array:
        """The raw outputs for targets of one trace."""
        trace = targets[0].trace
        if self._any_link:
            return to_array(Program(trace.plan(), self.cut(targets)).run())
        return trace.output_rows.take([target.row for target in targets], axis=0)

    def cut(self, targets: Sequence[Target]) -> Cut:
        links = None
        if self._any_link:
            starts = [[span.start] for span in targets[0].trace.graph.ends(self.link_type)]
            links = np.array([target.focus for target in targets]).T - starts
        return Cut.of(np.array([target.row for target in targets]), links)

    def shared_cut(self, targets: Sequence[Target]) -> Cut:
        """As `cut`, but the targets share their rows where they can, and come in the order of those."""
        return self.cut(targets) if self._any_link else Cut(np.unique([target.row for target in targets]))


def _within(trace: Trace, member: int, node: int | None) -> Target:
    if node is None:
        return Target(trace, member, member)
    row = int(trace.graph.starts[0][member]) + node
    return Target(trace, row, member, (row + (trace.span.start if trace.span else 0),))


def _data_set(data: Any) -> Sequence[Any]:
    is_sequence = hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, Mapping)
    if not is_sequence or not len(data) or not isinstance(data[0], Data | HeteroData):
        raise GlassgraphError(
            "The data must be a Data or a HeteroData, or a non-empty list or Dataset of them, "
            f"not {data!r:.60}."
        )
    graphs: Sequence[Any] = data
    return graphs


def _link_type(data: Any) -> Any:
    if data is None:
        raise GlassgraphError("A link task takes one graph, not a list. Pass the graph that holds the links.")
    if not isinstance(data, HeteroData):
        return None
    labelled = [key for key in data.edge_types if "edge_label_index" in data[key]]
    if len(labelled) != 1:
        raise GlassgraphError(
            "Set `edge_label_index` on exactly one edge type: the one that the model predicts."
        )
    return labelled[0]
