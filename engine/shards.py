"""Records the small graphs of a data set many at a time, so that a click only slices."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from ..errors import GlassgraphError
from .arrays import Array
from .graph import Graph, collate
from .independence import Proof, Proofs, attempt
from .inference import Inference
from .outputs import OutputReader
from .runner import Runner
from .schema import PAIRS, size_of
from .trace import Trace

_MOST_NODES, _SHARD_NUMBERS = 15_000, 64_000_000


@dataclass(frozen=True)
class Shard:
    trace: Trace
    proof: Proof


class Shards:
    def __init__(self, runner: Runner, reader: OutputReader, first: Trace, proofs: Proofs) -> None:
        self._runner, self._reader, self._first, self._proofs = runner, reader, first, proofs
        graph = first.graph
        self._schema = graph.schema
        # What is not a row for each node, edge or graph cannot be told apart once it is batched.
        is_plain = not self._schema.on(None) and not self._schema.on(PAIRS) and not graph.typed
        is_plain &= not self._schema.reads_words
        is_stored = graph.num_edges == graph.num_stored_edges
        self._can_batch = is_plain and is_stored and first.level != "link" and not first.replayed.opaque

    def room(self, sample: list[Any]) -> int:
        """How many graphs like these one recording may hold."""
        first, graph = self._first, self._first.graph
        if not self._can_batch or graph.num_nodes > _MOST_NODES or not first.plan().separable:
            return 1
        sizes = _sizes(sample)
        if not self._proof(sample, sizes):
            return 1
        usual = sizes.sum(1).mean() / (graph.num_nodes + graph.num_edges)
        numbers = sum(prod(value.shape) for value in first.values if value.varies) * usual
        return max(int(_SHARD_NUMBERS // max(numbers, 1)), 1)

    def record(self, graphs: list[Any]) -> Shard | None:
        """One recording of the graphs, if it is proven that nothing crosses between them."""
        sizes = _sizes(graphs)
        if self._can_batch and (proof := self._proof(graphs, sizes)):
            with suppress(GlassgraphError):
                trace = self._record(graphs)
                if trace.signature == self._first.signature and not trace.replayed.opaque:
                    return Shard(trace, proof)
        return None

    def covers(self, shard: Shard, member: int, graph: Callable[[], Any]) -> bool:
        """Whether the proof holds for one graph of a shard. The first of each size is run alone as well."""
        proof, trace = shard.proof, shard.trace
        if not proof.has_checked(trace.graph.sizes[member]):
            try:
                agrees = self._is_as_alone(trace, member, graph(), mode := Inference())
            except GlassgraphError:
                return False
            if not proof.stands(trace.graph.sizes[member], mode.signature == trace.signature, agrees):
                return False
        return not proof.refuted

    def checked(self, graphs: list[Any]) -> Trace | None:
        """One recording of the graphs, with a proof or else with each graph's outputs checked alone."""
        if shard := self.record(graphs):
            covered = (self.covers(shard, at, partial(graphs.__getitem__, at)) for at in range(len(graphs)))
            return shard.trace if all(covered) else None
        with suppress(GlassgraphError):
            trace = self._record(graphs) if self._can_batch else None
            if trace and all(self._is_as_alone(trace, member, graph) for member, graph in enumerate(graphs)):
                return trace
        return None

    def _collate(self, graphs: list[Any]) -> Graph:
        """PyG shifts integers by their attribute's name. Here only ids are shifted, each by its own count."""
        batch, starts = collate(graphs, self._runner.device), np.cumsum([(0, 0), *_sizes(graphs)], axis=0)
        for (_, name), meaning in self._schema.meanings.items():
            if len(graphs) > 1 and not batch[name].is_floating_point():
                column = {"node_ids": 0, "edge_ids": 1}.get(meaning.role)
                parts = [torch.atleast_1d(torch.as_tensor(graph[name], device="cpu")) for graph in graphs]
                if column is not None:
                    parts = [part + int(start) for part, start in zip(parts, starts[:, column], strict=False)]
                try:
                    batch[name] = torch.cat(parts, meaning.axis).to(self._runner.device)
                except RuntimeError as error:
                    raise GlassgraphError(f"The graphs' `{name}` cannot be batched ({error}).") from error
        return Graph(batch, self._schema, len(graphs))

    def _record(self, graphs: list[Any]) -> Trace:
        return next(iter(self._reader.traces(self._collate(graphs)).values()))

    def _proof(self, graphs: list[Any], sizes: Array) -> Proof | None:
        # Two small graphs that differ in size, if any do, and that have edges, if any have.
        order = np.lexsort((sizes[:, 0], sizes[:, 1] == 0)).tolist()
        one, signature = order[0], self._first.signature
        other = next((at for at in order if sizes[at, 0] != sizes[one, 0]), one)

        def pair() -> tuple[Any, Any]:
            return self._collate([graphs[one]]).data, self._collate([graphs[one], graphs[other]]).data

        key = ("batches", signature, other == one)
        return self._proofs.get(key, lambda: attempt(self._runner, pair, self._schema, signature))

    @torch.no_grad()
    def _is_as_alone(self, batch: Trace, member: int, graph: Any, mode: Inference | None = None) -> bool:
        """Whether one graph's outputs in a batch are those that the model gives it alone."""
        alone, start = self._collate([graph]), batch.first_row(member)
        rows = self._reader.rows(alone, batch.node_type)
        outputs = self._reader.call(alone.data, batch.span, rows, mode=mode)
        return self._reader.agree(batch.outputs[start : start + rows], outputs.cpu(), batch)


def _sizes(graphs: Sequence[Any]) -> Array:
    return np.array([size_of(graph) for graph in graphs])
