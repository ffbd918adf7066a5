"""Ties a model to its data: finds the trace and the output row behind each target."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any
from weakref import proxy

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import HypergraphConv

from ..errors import GlassgraphError
from ..task import Task
from .arrays import Array, to_array
from .graph import Graph, collate, private_copy
from .independence import Proofs
from .journal import Journal
from .model import Forward, bind_forward, copy_model, with_fitting_types
from .outputs import OutputReader
from .program import Program
from .roles import Survey
from .rows import Cut
from .runner import Rescaling, Runner
from .schema import Schema, counts_of, size_of
from .shards import Shard, Shards
from .trace import Trace, as_recorded

_SHARD_GRAPHS = 128
_KEPT_TRACES, _MOST_KEPT_TRACES = 128, 2_048
_SURVEYED_GRAPHS = 16

Pair = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Target:
    trace: Trace
    row: int
    """Of the trace's outputs."""
    member: int = 0
    """Which graph of the trace's batch."""
    focus: tuple[int, ...] = ()
    """The explained node, or the two ends of the edge or link, in the trace's flat numbering."""
    edge: int | None = None
    """The explained edge, in the same numbering."""


@dataclass(frozen=True)
class Calling:
    """What the user has said of how the model is called, and of what goes in and comes out."""

    forward: Forward | None = None
    output: int | str | None = None
    return_type: str | None = None
    roles: Mapping[str, str] | Schema | None = None
    unit: Rescaling = None


class Binding:
    def __init__(
        self, model: nn.Module, data: Any, asked: Task, calling: Calling, device: torch.device
    ) -> None:
        self.device, level = device, asked.level
        self.graphs: Sequence[Any] | None = None if isinstance(data, Data | HeteroData) else _data_set(data)
        if self.graphs is None and level == "graph":
            self.graphs = data.to_data_list() if isinstance(data, Batch) else [data]
        _require_nodes(data if self.graphs is None else self.graphs[0])
        self._data: Any = private_copy(data, device) if self.graphs is None else None
        self.edge_type: Any = _edge_type(data if self.graphs is None else self.graphs[0], level)
        """The type of the predicted edges or links, if the graph has types."""
        self._is_links, self.proofs = level == "link", Proofs()

        self.schema, self._as_given, others = Schema(), False, self._surveyed()
        sample = self._listed(others[0] if others else None).data
        private = copy_model(model, device)
        forward = with_fitting_types(calling.forward or bind_forward(private, sample), private, sample)
        self.runner = Runner(private, forward, calling.output, device, calling.unit)
        self.runner.empty_caches(sample)
        self.schema = self._survey(others, level, calling.roles)
        self.has_link_attributes = self._is_links and bool(self.schema.on("link"))
        """Whether the model reads something that is given for each listed link, such as its relation."""

        start = self._first_graph(level)
        any_pair = self._is_links and not self.has_link_attributes
        first = self._prepare(start, (0, 0)) if any_pair else self._listed(start)
        self.reader = OutputReader(
            self.runner,
            asked,
            self.edge_type,
            calling.return_type,
            self.graphs or [data],
            partial(Binding._samples, proxy(self)),
            first,
        )
        self.first, self.task = self.reader.first, self.reader.readout.task
        self.trace = next(iter(self.first.values()))
        """A trace to ask about the model's architecture."""
        # Weakly, so that the recordings are freed with their case, and not by a later collection.
        self._traces: Callable[..., Trace] = lru_cache(_KEPT_TRACES)(partial(Binding._record, proxy(self)))
        self._any_link = any_pair and self.graphs is None and self._answers_any_link()
        self._shards = Shards(self.runner, self.reader, self.trace, self.proofs)
        room = self._shards.room(others) if len(others) > 1 else 1
        self._shard = min(room, _SHARD_GRAPHS)
        kept = min(max(_KEPT_TRACES * room // _SHARD_GRAPHS, _KEPT_TRACES), _MOST_KEPT_TRACES)
        self._recorded_shard = lru_cache(kept)(partial(Binding._record_shard, proxy(self)))

    @property
    def records_each(self) -> bool:
        """Whether every graph, or every link, needs a recording of its own."""
        return self._shard == 1 if self.graphs is not None else self._is_links and not self._any_link

    def _survey(self, graphs: list[Any], level: str, roles: Mapping[str, str] | Schema | None) -> Schema:
        data, journal, returned = self._first_call(graphs[0] if graphs else None)
        outputs = [journal.symbol(tensor) for tensor in returned.values()]
        schema = Survey(journal, data, outputs, level, graphs).schema(roles)
        if any(isinstance(module, HypergraphConv) for module in self.runner.pristine.modules()):
            schema = replace(schema, mixed_ids=schema.mixed_ids or "edge_index")
        return replace(schema, reads_words=journal.reads_words or self._as_given)

    def _first_call(self, graph: Any) -> tuple[Any, Journal, dict[Any, Tensor]]:
        """A batch turns plain values into lists and tensors. A model gets them as given, if it can."""

        def call(*, as_given: bool) -> tuple[Any, Journal, dict[Any, Tensor]]:
            self._as_given = as_given
            data = self._listed(graph).data
            return data, *self.runner.journal(data)

        try:
            batched = call(as_given=False)
        except GlassgraphError:
            with suppress(GlassgraphError):
                return call(as_given=True)
            raise
        if graph is not None and batched[1].reads_plain_value_of(graph):
            with suppress(GlassgraphError):
                return call(as_given=True)
            self._as_given = False
        return batched

    def _surveyed(self) -> list[Any]:
        """Some graphs to read the roles from. The first has sizes that are not mistaken for each other."""
        if self.graphs is None:
            return []

        def clarity(graph: Any) -> tuple[bool, ...]:
            nodes, edges = size_of(graph)
            links = counts_of(_store(graph, self.edge_type)).get("link", 0)
            return edges > 1, nodes > 1, links > 1, nodes > 3, nodes != edges, nodes < 100

        positions = np.unique(np.linspace(0, len(self.graphs) - 1, _SURVEYED_GRAPHS).astype(int))
        return sorted(self._at(positions.tolist()), key=clarity, reverse=True)

    def _samples(self) -> list[Graph]:
        return [self._listed(graph) for graph in self._surveyed() or [None]]

    def _first_graph(self, level: str) -> Any:
        """The first of the data set that has something to predict."""
        if self.graphs is None:
            return None
        return next((g for g in self.graphs if level != "edge" or size_of(g)[1]), self.graphs[0])

    def _listed(self, graph: Any) -> Graph:
        """With the links that the data lists, or with any one if it lists none."""
        store = _store(self._data if graph is None else graph, self.edge_type)
        return self._prepare(graph, (0, 0) if self._is_links and not counts_of(store).get("link") else None)

    def _prepare(self, graph: Any, link: Pair | None = None) -> Graph:
        """A graph of a data set to record, or for None the one graph. `link` replaces the listed links."""
        data = copy.copy(self._data) if graph is None else collate([graph], self.device)
        if self._as_given and graph is not None:
            for own, store in zip(graph.stores, data.stores, strict=True):
                store.update({name: value for name, value in own.items() if not isinstance(value, Tensor)})
        if link is not None:
            # Twice, because a model may squeeze away an axis of length one.
            pairs = torch.tensor([link, link], device=self.device).t().contiguous()
            _store(data, self.edge_type).edge_label_index = pairs
        return Graph(data, self.schema, None if graph is None else 1)

    def _at(self, positions: Iterable[int]) -> list[Any]:
        assert self.graphs is not None
        return [self.graphs[position] for position in positions]

    def _record(self, position: int | None, link: Pair | None = None) -> Trace:
        return self._trace_of(self._prepare(None if position is None else self._at([position])[0], link))

    def _trace_of(self, graph: Graph) -> Trace:
        return next(iter(self.reader.traces(graph).values()))

    def _record_shard(self, number: int) -> Shard | None:
        assert self.graphs is not None
        positions = range(number * self._shard, min((number + 1) * self._shard, len(self.graphs)))
        shard = self._shards.record(self._at(positions)) if len(positions) > 1 else None
        return shard if shard and shard.trace.plan().separable else None

    def _answers_any_link(self) -> bool:
        """Whether one recording serves every link, with other endpoints put in."""
        plan = self.trace.plan(as_recorded)
        if not self.trace.link_is_replaceable or not plan.separable or self.trace.replayed.opaque:
            return False
        source, destination = (
            max(span.count - 1 - side, 0) for side, span in enumerate(self.trace.graph.ends(self.edge_type))
        )
        outputs = Program(plan, Cut.of(np.array([0]), np.array([[source], [destination]]))).run()
        return self.reader.agree(
            outputs.cpu(), self._traces(None, (source, destination)).outputs[:1], self.trace
        )

    def locate(self, which: Any, node_type: str | None = None) -> tuple[Trace, int]:
        """A graph's recording, and its place there. `which` is a position, a graph, or None for the one."""
        if which is None:
            return self.first[node_type] if self.task.level == "node" else self.trace, 0
        if not isinstance(which, int):
            return self._trace_of(self._prepare(which)), 0
        number, member = divmod(which, self._shard)
        shard = self._recorded_shard(number) if self._shard > 1 else None
        if shard and self._shards.covers(shard, member, lambda: self._at([which])[0]):
            return shard.trace, member
        return self._traces(which), 0

    def target(self, trace: Trace, member: int, item: int | None) -> Target:
        """The graph itself, or one of its nodes or edges."""
        row, graph = trace.first_row(member) + (item or 0), trace.graph
        if trace.level != "edge":
            return Target(trace, row, member, (trace.span.start + row,) if trace.span else ())
        edge = graph.edge_spans[self.edge_type].start + row
        return Target(trace, row, member, tuple(graph.edge_index[:, edge].tolist()), edge)

    def link(self, which: int | None, link: Pair, listed: int | None) -> Target:
        """`listed` is the link's position in `edge_label_index`, if it has one."""
        if self._any_link or (which is None and self.has_link_attributes):
            trace = self.trace
        else:
            trace = self._traces(which, link if listed is None else None)
        spans = trace.graph.ends(self.edge_type)
        row = 0 if self._any_link else listed or 0
        return Target(trace, row, focus=(spans[0].start + link[0], spans[1].start + link[1]))

    @property
    def needs_listing(self) -> bool:
        """Whether a link's target depends on where it is listed."""
        return not self._any_link

    def together(self, positions: Sequence[int]) -> list[tuple[Trace, Cut]]:
        """Every prediction on some graphs of the data set, in as few recordings as will do."""
        trace = self._shards.checked(self._at(positions))
        traces = [trace] if trace else [self._record(position) for position in positions]
        return [(trace, Cut(np.arange(len(trace.outputs)))) for trace in traces]

    def outputs(self, targets: Sequence[Target]) -> Array:
        """The raw outputs for targets of one trace."""
        trace = targets[0].trace
        if self._any_link:
            return to_array(Program(trace.plan(), self.cut(targets)).run())
        return trace.output_rows.take([target.row for target in targets], axis=0)

    def cut(self, targets: Sequence[Target]) -> Cut:
        links = None
        if self._any_link:
            starts = [[span.start] for span in targets[0].trace.graph.ends(self.edge_type)]
            links = np.array([target.focus for target in targets]).T - starts
        return Cut.of(np.array([target.row for target in targets]), links)

    def shared_cut(self, targets: Sequence[Target]) -> Cut:
        """As `cut`, but the targets share their rows where they can, and come in the order of those."""
        return self.cut(targets) if self._any_link else Cut(np.unique([target.row for target in targets]))


def _store(data: Any, key: Any) -> Any:
    return data if key is None else data[key]


def _data_set(data: Any) -> Sequence[Any]:
    is_sequence = hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, Mapping)
    if not is_sequence or not len(data) or not isinstance(data[0], Data | HeteroData):
        raise GlassgraphError(
            "The data must be a Data or a HeteroData, or a non-empty list or Dataset of them, "
            f"not {data!r:.60}."
        )
    graphs: Sequence[Any] = data
    return graphs


def _require_nodes(data: Any) -> None:
    if not data.num_nodes:
        raise GlassgraphError(
            f"PyG can count no nodes in the data, which has {', '.join(sorted(data.keys()))}. "
            "Call the graph to explain `x` and `edge_index`, or set `num_nodes`."
        )


def _edge_type(data: Any, level: str) -> Any:
    if not isinstance(data, HeteroData) or level not in ("edge", "link"):
        return None
    names = ["edge_label_index"] if level == "link" else ["edge_label", "y"]
    labelled = [key for key in data.edge_types if any(name in data[key] for name in names)]
    if len(labelled) != 1 and (level == "link" or len(data.edge_types) != 1):
        raise GlassgraphError(f"Set `{names[0]}` on exactly one edge type: the one that the model predicts.")
    return (labelled or data.edge_types)[0]
