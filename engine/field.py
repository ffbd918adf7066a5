"""The receptive field of some targets: what every method works on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..errors import GlassgraphError
from ..settings import Settings
from .arrays import EMPTY, ROW_BITS, Array, copies_of, distinct, ranges, rows_of, to_array, with_rows
from .binding import Binding, Target
from .hoisting import hoist
from .plan import Step
from .program import Program
from .rows import Rows
from .taps import LOOP, NOWHERE, Tap
from .trace import Variant

T = TypeVar("T")
Progress = Callable[[float], None]


class Context(Protocol):
    """What a field may ask of its case."""

    binding: Binding
    settings: Settings
    gates: Any
    """The store of GraphMask's gates, which edited copies of a case share with it."""

    def training_fields(self, count: int, per_field: int, seed: int, like: "Field") -> list["Field"]:
        """Fields of other targets, for methods that learn from the data set."""

    def usual_outputs(self, node_type: str | None) -> Array:
        """Some of the model's outputs on the data set, to take a scale from."""

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """Computes something once for the case."""


@dataclass(frozen=True, slots=True)
class Question:
    """One scalar to explain: output `target`, less output `versus`."""

    index: Any
    place: Target
    outputs: Array
    target: int
    versus: int | None
    direction: Array
    """The scalar is `outputs @ direction`."""
    is_prediction: bool
    """Whether it is simply the predicted class."""


@dataclass(frozen=True)
class Rim:
    """Nodes and edges outside a field whose deletion changes the output, as it changes degrees."""

    nodes: Array
    edges: Array


_NO_RIM = Rim(EMPTY, EMPTY)


class Field:
    """Each target has its own copy of its nodes and edges; `nodes` and `edges` are (copy, id) keys, sorted.

    Scores are arrays aligned with those two. Unless a method says that it takes many, there is one target.
    """

    def __init__(
        self,
        context: Context,
        questions: Sequence[Question],
        *,
        perturbed: bool = False,
        progress: Progress | None = None,
        rim: Rim | None = None,
    ) -> None:
        self.context, self.questions, self.count = context, questions, len(questions)
        self.task = context.binding.task
        self.perturbed, self.progress = perturbed, progress or (lambda _: None)
        places = [question.place for question in questions]
        self.trace = places[0].trace.replayed if perturbed else places[0].trace
        self.graph, self.device, self.dtype = self.trace.graph, self.trace.device, self.trace.outputs.dtype
        self.cut = context.binding.cut(places)
        self._directions = directions = np.array([question.direction for question in questions])
        self.outputs = np.array([question.outputs for question in questions])
        """Targets × the model's raw outputs."""
        self.output: Array = (self.outputs * directions).sum(1)
        """The explained scalar of each target."""
        self.direction = torch.from_numpy(directions).to(self.device)
        copies = np.arange(self.count)[:, None] << ROW_BITS
        self.focus: Array = copies | np.array([place.focus for place in places], dtype=np.int64)
        """Targets × explained nodes, as keys."""
        self.graphs: Array = copies[:, 0] | np.array([place.member for place in places])
        """Each target's graph, as a key."""
        self._programs: dict[Variant, Program] = {}
        self.is_checked = False
        # An edge that the model builds is not in the data, so it cannot be deleted from it.
        self._edge_limit = self.graph.num_edges if rim is None else self.graph.num_stored_edges
        self.nodes, self.edges = self._extent(places, rim or _NO_RIM)
        self._everything = np.concatenate([self.edges, self.nodes | LOOP])
        self._places: dict[object, Array] = {}

    def _extent(self, places: list[Target], rim: Rim) -> tuple[Array, Array]:
        graph, copies = self.graph, np.arange(self.count) << ROW_BITS
        if self.trace.level == "graph" or self.trace.opaque:
            bounds = np.array([(place.member, place.member + 1) for place in places]).T
            nodes, edges = (ranges(copies | a, b - a) for a, b in (starts[bounds] for starts in graph.starts))
            return nodes, edges[rows_of(edges) < self._edge_limit]
        found = [self.focus.ravel() | LOOP, rim.nodes | LOOP, rim.edges]
        if places[0].edge is not None:
            found.append(copies | np.array([place.edge for place in places]))
        for value, rows in self.trace.plan().sites:
            if isinstance(value.site, Tap):
                found.append(self._message_keys(value.site, rows))
            elif (level := value.site.attribute.level) != "graph":
                keys = self.cut.keys(rows) if rows else np.arange(value.shape[0])
                found.append(
                    with_rows(keys, value.site.owners[rows_of(keys)]) | (LOOP if level == "node" else 0)
                )
        keys = distinct(*found)
        first_node, stop = keys.searchsorted((LOOP, NOWHERE))
        edges, nodes = keys[:first_node], keys[first_node:stop]
        ends = with_rows(edges, graph.edge_index.take(rows_of(edges), axis=1))
        return distinct(nodes ^ LOOP, *ends), edges

    def _message_keys(self, tap: Tap, rows: Rows | None) -> Array:
        def find() -> Array:
            keys = self.cut.keys(rows) if rows else np.arange(len(tap.routes.edges))
            places = tap.routes.places[rows_of(keys)]
            if self._edge_limit < self.graph.num_edges:
                places = np.where((places >= self._edge_limit) & (places < LOOP), NOWHERE, places)
            return with_rows(keys, places)

        return self.cut.remember((tap, rows), find)

    def program(self, variant: Variant = hoist) -> Program:
        """The default is the fastest. `as_recorded` has the model's own messages, and dense inputs."""
        if variant not in self._programs:
            self._programs[variant] = Program(self.trace.plan(variant), self.cut)
        return self._programs[variant]

    @property
    def footprint(self) -> int:
        """How many numbers one run computes and reads, known before anything is copied."""
        plan = self.trace.plan()
        widths = [(inlet.rows, inlet.row_size) for inlet in plan.inlets]
        return plan.size(self.cut) + sum(len(self.cut.keys(rows)) * width for rows, width in widths if rows)

    def explained(self, outputs: Tensor) -> Tensor:
        """The explained scalar of each target, from a program's outputs."""
        return (outputs * self.direction).sum(-1)

    def checked(self, outputs: Tensor) -> Array:
        """The explained scalars, from a program's outputs, once they have passed `check`."""
        explained: Array = (to_array(outputs) * self._directions).sum(1)
        self.check(explained)
        return explained

    def agrees(self, ours: Array) -> bool:
        """Whether these explained scalars are the model's own, but for rounding."""
        misses = abs(ours - self.output) - 1e-4 * self.trace.output_scale
        if misses.max() <= 0 or (misses <= 1e-3 * abs(self.outputs).max(1)).all():
            return True
        slack = self.context.binding.reader.readout.slack(self.outputs) * abs(self._directions)
        return bool((misses <= slack.sum(1) + self.questions[0].place.trace.rounding).all())

    def check(self, ours: Array) -> None:
        """The field must give what the model gave on the whole graph."""
        if not self.agrees(ours):
            raise GlassgraphError(
                f"The replayed model gives {ours[:3]} where the model itself gave {self.output[:3]}, so "
                "nothing is shown. The model may keep state between calls."
            )
        self.is_checked = True

    @cached_property
    def edge_index(self) -> Array:
        """The endpoints of `edges`, as positions in `nodes`."""
        return self.nodes.searchsorted(with_rows(self.edges, self.graph.edge_index[:, rows_of(self.edges)]))

    def keys_of(self, step: Step) -> Array:
        return self.cut.keys(step.rows) if step.rows else np.arange(step.value.shape[step.value.axis or 0])

    def places(self, tap: Tap, step: Step) -> Array:
        """For each message in a step's rows: the position of its edge; or the number of edges plus the
        position of its node, if the layer added it as a self-loop; or else the position after all those."""
        if (tap, step.rows) not in self._places:
            self._places[tap, step.rows] = self._everything.searchsorted(self._message_keys(tap, step.rows))
        return self._places[tap, step.rows]

    @cached_property
    def reach(self) -> Array:
        """Layers × edges: the messages that can affect the output."""
        reach = np.zeros((self.trace.depth, len(self.edges) + len(self.nodes) + 1), dtype=bool)
        for step in self.trace.plan().message_gates:
            reach[step.value.depth - 1, self.places(step.value.site, step)] = True
        return reach[:, : len(self.edges)]

    @cached_property
    def directions(self) -> list[tuple[Array, Array, Array]]:
        """For each layer, the positions of its edges, senders and receivers, the way that messages travel."""
        layers: list[list[Array]] = [[] for _ in range(self.trace.depth)]
        for step in self.trace.plan().message_gates:
            tap, keys = step.value.site, self.keys_of(step)
            ends = np.array([tap.routes.senders[rows_of(keys)], tap.routes.receivers[rows_of(keys)]])
            messages = np.vstack([self.places(tap, step), self.nodes.searchsorted(with_rows(keys, ends))])
            layers[step.value.depth - 1].append(messages[:, messages[0] < len(self.edges)])
        joined = [parts[0] if len(parts) == 1 else np.unique(np.hstack(parts), axis=1) for parts in layers]
        return [(edges, senders, receivers) for edges, senders, receivers in joined]

    def bounds(self, keys: Array) -> list[int]:
        """Where each target's keys begin; the last is the end."""
        inner = keys.searchsorted(np.arange(1, self.count) << ROW_BITS).tolist() if self.count > 1 else []
        return [0, *inner, len(keys)]

    def per_target(self, keys: Array, values: Array) -> Array:
        """Sums values that are aligned with `keys`."""
        return np.bincount(copies_of(keys), values, minlength=self.count)
