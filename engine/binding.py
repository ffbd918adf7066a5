"""Ties a model to its data: finds the trace and the output row behind each target."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
from .independence import Proofs, attempt
from .inference import Inference
from .model import Forward, bind_forward, copy_model, with_fitting_types
from .outputs import OutputReader
from .program import Program
from .roles import Survey
from .rows import Cut
from .runner import Rescaling, Runner
from .schema import PAIRS, Schema, counts_of
from .trace import Trace, as_recorded

# Small graphs are recorded many at a time, so that a click only slices.
_MOST_NODES, _SHARD_GRAPHS, _SHARD_NUMBERS = 15_000, 128, 64_000_000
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

        self.schema, surveyed = Schema(), self._surveyed()
        sample = self._listed(surveyed[0])
        private = copy_model(model, device)
        forward = calling.forward or bind_forward(private, sample.data)
        forward = with_fitting_types(forward, private, sample.data)
        self.runner = Runner(private, forward, calling.output, device, calling.unit)
        journal, returned = self.runner.journal(sample.data)
        others = [] if self.graphs is None else [self.graphs[position] for (position,) in surveyed]
        outputs = [journal.symbol(tensor) for tensor in returned.values()]
        self.schema = Survey(journal, sample.data, outputs, level, others).schema(calling.roles)
        self.has_link_attributes = self._is_links and bool(self.schema.on("link"))
        """Whether the model reads something that is given for each listed link, such as its relation."""

        start = None if self.graphs is None else self._first_with_predictions(level)
        any_pair = self._is_links and not self.has_link_attributes
        first = self._prepare(start, (0, 0)) if any_pair else self._listed(start)
        self.reader = OutputReader(
            self.runner,
            asked,
            self.edge_type,
            calling.return_type,
            self.graphs or [data],
            partial(Binding._samples, proxy(self), surveyed),
            first,
        )
        self.first, self.task = self.reader.first, self.reader.readout.task
        self.trace = next(iter(self.first.values()))
        """A trace to ask about the model's architecture."""
        self._remember(_KEPT_TRACES)
        self._any_link = any_pair and self.graphs is None and self._answers_any_link()
        room = 1 if self.graphs is None else self._room()
        self._shard = min(room, _SHARD_GRAPHS)
        if room > _SHARD_GRAPHS:
            self._remember(min(_KEPT_TRACES * room // _SHARD_GRAPHS, _MOST_KEPT_TRACES))

    def _remember(self, count: int) -> None:
        # Weakly, so that the recordings are freed with their case, and not by a later collection.
        self._traces: Callable[..., Trace] = lru_cache(count)(partial(Binding._record, proxy(self)))
        self._shards: Callable[[int], Trace | None] = lru_cache(count)(
            partial(Binding._record_shard, proxy(self))
        )

    @property
    def records_each(self) -> bool:
        """Whether every graph, or every link, needs a recording of its own."""
        return self._shard == 1 if self.graphs is not None else self._is_links and not self._any_link

    def _surveyed(self) -> list[Any]:
        """Some graphs to read the roles from. The first has sizes that are not mistaken for each other."""
        if self.graphs is None:
            return [None]
        positions = np.unique(np.linspace(0, len(self.graphs) - 1, _SURVEYED_GRAPHS).astype(int)).tolist()

        def clarity(position: int) -> tuple[bool, ...]:
            nodes, edges = _size(self.graphs[position])  # type: ignore[index]
            return edges > 1, nodes > 3, nodes != edges, nodes < 100

        return [(position,) for position in sorted(positions, key=clarity, reverse=True)]

    def _samples(self, surveyed: list[Any]) -> list[Graph]:
        return [self._listed(part) for part in surveyed]

    def _first_with_predictions(self, level: str) -> tuple[int]:
        assert self.graphs is not None
        usable = (at for at in range(len(self.graphs)) if level != "edge" or _size(self.graphs[at])[1])
        return (next(usable, 0),)

    def _listed(self, positions: Any) -> Graph:
        """With the links that the data lists, or with any one if it lists none."""
        data = self._data if positions is None else self.graphs[positions[0]]  # type: ignore[index]
        lists_none = self._is_links and not counts_of(_store(data, self.edge_type)).get("link")
        return self._prepare(positions, (0, 0) if lists_none else None)

    def _prepare(self, positions: Sequence[int] | None, link: Pair | None = None) -> Graph:
        """The graph to record: the one graph or a batch of graphs, with a link to score if one is given."""
        if positions is None:
            return self._with_link(copy.copy(self._data), link, None)
        assert self.graphs is not None
        return self.collate([self.graphs[position] for position in positions], link)

    def collate(self, graphs: list[Any], link: Pair | None = None) -> Graph:
        try:
            batch = private_copy(batch_of(graphs), self.device)
        except (KeyError, RuntimeError, AttributeError, TypeError) as error:
            raise GlassgraphError(
                f"These graphs cannot be batched ({error}). Each must be a Data with the same attributes."
            ) from error
        return self._with_link(batch, link, len(graphs))

    def _with_link(self, data: Any, link: Pair | None, members: int | None) -> Graph:
        if link is not None:
            # Twice, because a model may squeeze away an axis of length one.
            pairs = torch.tensor([link, link], device=self.device).t().contiguous()
            _store(data, self.edge_type).edge_label_index = pairs
        return Graph(data, self.schema, members)

    def _record(self, positions: Sequence[int] | None, link: Pair | None = None) -> Trace:
        return next(iter(self.reader.traces(self._prepare(positions, link)).values()))

    def _room(self) -> int:
        """How many graphs one recording may hold."""
        assert self.graphs is not None
        trace, graph = self.trace, self.trace.graph
        # What is not a row for each node, edge or graph cannot be told apart once it is batched.
        is_plain = all(m.rows is not None and m.rows != PAIRS for m in self.schema.meanings.values())
        if len(self.graphs) < 2 or graph.num_nodes > _MOST_NODES or graph.typed or self._is_links:
            return 1
        if trace.replayed.opaque or not is_plain or graph.num_edges > graph.num_stored_edges:
            return 1
        sizes = [_size(self.graphs[position]) for (position,) in self._surveyed()]
        usual = sum(map(sum, sizes)) / len(sizes) / max(graph.num_nodes + graph.num_edges, 1)
        numbers = sum(prod(value.shape) for value in trace.values if value.varies) * usual
        return max(int(_SHARD_NUMBERS // max(numbers, 1)), 1)

    def _record_shard(self, shard: int) -> Trace | None:
        assert self.graphs is not None
        positions = range(shard * self._shard, min((shard + 1) * self._shard, len(self.graphs)))
        trace = self._proven_batch(positions) if len(positions) > 1 else None
        return trace if trace and trace.plan().separable else None

    def _proven_batch(self, positions: Sequence[int]) -> Trace | None:
        """One recording of several graphs, if each is sure to get the answer that it gets alone."""
        assert self.graphs is not None
        graphs, signature = [self.graphs[position] for position in positions], self.trace.signature
        sizes = np.array([_size(graph) for graph in graphs])
        # Two graphs that differ in size, if any do, and that have edges, if any have.
        order = np.lexsort((sizes[:, 0], sizes[:, 1] == 0))
        one = int(order[0])
        other = next((int(at) for at in order if sizes[at, 0] != sizes[one, 0]), one)

        def pair() -> tuple[Any, Any]:
            return self.collate([graphs[one]]).data, self.collate([graphs[one], graphs[other]]).data

        key = ("batches", signature, other == one)
        if not (proof := self.proofs.get(key, lambda: attempt(self.runner, pair, self.schema, signature))):
            return None
        with suppress(GlassgraphError):
            trace = next(iter(self.reader.traces(self.collate(graphs)).values()))
            if trace.signature != signature or trace.replayed.opaque:
                return None
            for member in set(sizes.argmin(0).tolist()):
                if not proof.has_seen(*sizes[member]):
                    if not self._is_as_alone(trace, member, graphs[member], mode := Inference()):
                        proof.refuted = mode.signature == signature
                        return None
                    if mode.signature != signature:
                        return None
                    proof.saw(*sizes[member])
            return trace
        return None

    def _is_as_alone(self, batch: Trace, member: int, graph: Any, mode: Inference | None = None) -> bool:
        """Whether one graph's outputs in a batch are those that the model gives it alone."""
        alone = self.collate([graph])
        rows, start = self.reader.rows(alone, batch.node_type), _first_row(batch, member)
        if not rows:
            return True
        with torch.no_grad():
            outputs = self.reader.call(alone.data, batch.span, rows, mode=mode)
        return self.reader.agree(batch.outputs[start : start + rows], outputs.cpu(), batch)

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
            return next(iter(self.reader.traces(self.collate([which])).values())), 0
        shard, member = divmod(which, self._shard)
        trace = self._shards(shard) if self._shard > 1 else None
        return (trace, member) if trace else (self._traces((which,)), 0)

    def target(self, trace: Trace, member: int, item: int | None) -> Target:
        """The graph itself, or one of its nodes or edges."""
        row, graph = _first_row(trace, member) + (item or 0), trace.graph
        if trace.level != "edge":
            return Target(trace, row, member, (trace.span.start + row,) if trace.span else ())
        edge = graph.edge_spans[self.edge_type].start + row
        return Target(trace, row, member, tuple(graph.edge_index[:, edge].tolist()), edge)

    def link(self, which: int | None, link: Pair, listed: int | None) -> Target:
        """`listed` is the link's position in `edge_label_index`, if it has one."""
        positions = None if which is None else (which,)
        if self._any_link or (which is None and self.has_link_attributes):
            trace = self.trace
        else:
            trace = self._traces(positions, link if listed is None else None)
        spans = trace.graph.ends(self.edge_type)
        row = 0 if self._any_link else listed or 0
        return Target(trace, row, focus=(spans[0].start + link[0], spans[1].start + link[1]))

    @property
    def needs_listing(self) -> bool:
        """Whether a link's target depends on where it is listed."""
        return not self._any_link

    def together(self, positions: Sequence[int]) -> list[tuple[Trace, Cut]]:
        """Every prediction on some graphs of the data set, in as few recordings as will do."""
        assert self.graphs is not None
        trace = self._proven_batch(positions) if self._shard > 1 else None
        if (
            trace is None
            and not self._is_links
            and not self.trace.replayed.opaque
            and not self.trace.graph.typed
        ):
            # Without a proof, each graph's outputs are compared with those that it gets alone.
            with suppress(GlassgraphError):
                batch = self._record(positions)
                is_stored = self.trace.graph.num_edges == self.trace.graph.num_stored_edges
                same = (
                    self._is_as_alone(batch, at, self.graphs[which]) for at, which in enumerate(positions)
                )
                trace = batch if is_stored and not self.schema.on(PAIRS) and all(same) else None
        traces = [trace] if trace else [self._record((position,)) for position in positions]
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


def _first_row(trace: Trace, member: int) -> int:
    """Where the predictions for one graph of a batch begin."""
    if trace.level == "graph" or not member:
        return member
    return int(trace.graph.starts[trace.level == "edge"][member])


def _store(data: Any, key: Any) -> Any:
    return data if key is None else data[key]


def _size(graph: Any) -> Pair:
    return graph.num_nodes or 0, sum(counts_of(store).get("edge", 0) for store in graph.edge_stores)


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
