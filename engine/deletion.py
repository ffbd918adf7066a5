"""Deletes nodes or edges for real. Degrees then change, so this runs the model itself and not the tape.

The slow way is one whole edited graph at a time. With a proof that nothing crosses between graphs, the copies
run side by side, and on just the field and the rings around it that its degrees depend on.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import GlassgraphError
from .arrays import EMPTY, Array, distinct, to_array, to_tensor
from .editing import Edited, Edits, GraphEditor, Pinned
from .field import Field, Rim
from .graph import Graph
from .independence import SMALL, Proof, attempt
from .inference import Inference, Signature
from .replay import result_of
from .schema import PAIRS
from .taps import Source
from .trace import Trace

# Copies of a dense adjacency matrix make one matrix, which grows with the square of their nodes.
_MOST_DENSE_NODES = 512
_MOST_SLACK = 1e-3


def why_no_deletion(graph: Graph, over: str, has_messages: bool) -> str | None:
    if graph.schema.holds_graph:
        return "the model holds a graph of its own, which no edit of the data reaches"
    if name := graph.schema.mixed_ids:
        return f"`{name}` numbers both nodes and other things, so it cannot be renumbered"
    if over == "edges" and has_messages and not graph.schema.reads_edges:
        return "the model takes its edges from neither `edge_index` nor an adjacency matrix"
    return None


def require_deletion(graph: Graph, over: str, has_messages: bool, remedy: str) -> None:
    if reason := why_no_deletion(graph, over, has_messages):
        raise GlassgraphError(f"No {over} can be deleted: {reason}. {remedy}.")


def _beside_smaller(region: GraphEditor) -> Edits:
    """The region, and the region less one node if it has one to spare."""
    pair = region.unedited[[0, 0]]
    pair.nodes[1, np.setdiff1d(np.arange(len(region.nodes)), region.focus)[1:][-1:]] = False
    return pair


class Deleter:
    """For a field of one target."""

    def __init__(self, field: Field) -> None:
        self.field, self.graph, self._binding = field, field.graph, field.context.binding
        self._place = place = field.questions[0].place
        link = (self._binding.edge_type, place.row) if field.trace.level == "link" else None
        self._pinned = Pinned(np.array(place.focus, dtype=np.int64), place.edge, link)
        self._whole_editor: GraphEditor | None = None
        self._is_checked = False
        region = self._region(1)
        self._proof = (
            None
            if self.graph.schema.on(PAIRS) != self.graph.schema.named("adjacency")
            else self._prove(region)
        )
        depth = self._proof.depth if self._proof else math.inf
        self.editor = region if depth <= 1 else self._region(depth)
        if self._proof and self.is_local and not self._covers_one_node_fewer(self._proof):
            self._proof, self.editor = None, self._whole

    @property
    def nodes(self) -> Array:
        return self.editor.nodes

    @property
    def edges(self) -> Array:
        return self.editor.edges

    @property
    def input_size(self) -> int:
        """How many features one copy holds."""
        return len(self.nodes) * self.field.trace.columns[1]["node"]

    @property
    def is_local(self) -> bool:
        """Whether a copy costs only a region around the field, and not the whole graph."""
        return self.editor is not self._whole_editor

    @property
    def _whole(self) -> GraphEditor:
        self._whole_editor = self._whole_editor or GraphEditor.whole(
            self.graph, self._place.member, self._pinned
        )
        return self._whole_editor

    def _touching(self, nodes: Array) -> tuple[Array, Array]:
        """The data's edges that leave the nodes, and those that enter them."""
        found = (index.positions(nodes) for index in self.graph.by_endpoint)
        leaving, entering = (edges[edges < self.graph.num_stored_edges] for edges in found)
        return leaving, entering

    def _region(self, rings: float) -> GraphEditor:
        field = self.field
        if (
            rings == math.inf
            or field.trace.level == "graph"
            or field.trace.opaque
            or self.graph.schema.numbers_nodes
        ):
            return self._whole
        nodes, edges = field.nodes, EMPTY
        for _ in range(int(rings)):
            edges = distinct(*self._touching(nodes))
            nodes = distinct(nodes, *self.graph.edge_index[:, edges])
        return GraphEditor(self.graph, nodes, edges, self._place.member, self._pinned)

    def _prove(self, region: GraphEditor) -> Proof | None:
        if self.field.trace.opaque or self.graph.schema.numbers_nodes:
            return None
        # The second copy is smaller, which shows up a model that takes all graphs to be of one size.
        pair = _beside_smaller(region)
        signature = self.field.trace.signature

        def graphs() -> tuple[Any, Any]:
            return region.assemble(pair[:1]).data, region.assemble(pair).data

        key = ("edits", signature, bool(pair.nodes.all()))
        return self._binding.proofs.get(
            key, lambda: attempt(self._binding.runner, graphs, self.graph.schema, signature)
        )

    def _covers_one_node_fewer(self, proof: Proof) -> bool:
        """If the model branches on that size, a node outside the region matters as well."""
        smaller = _beside_smaller(self.editor)[1:]
        with suppress(GlassgraphError):
            return (
                proof.has_checked(self._sizes(smaller)[0]) or self._side_by_side(smaller, proof) is not None
            )
        return False

    def _sizes(self, edits: Edits) -> list[list[int]]:
        """The nodes and edges that the whole graph has left."""
        left = self.editor.staying(edits)
        gone = np.stack([(~left.nodes).sum(1), (~left.edges).sum(1)], 1)
        sizes: list[list[int]] = (self.graph.sizes[self._place.member] - gone).tolist()
        return sizes

    def require(self, over: str) -> None:
        can_mask = over == "nodes" or self.field.trace.taps
        remedy = 'Use removal="mask"' if can_mask else 'Use over="nodes"'
        require_deletion(self.graph, over, bool(self._place.trace.taps), remedy)

    def widened(self, over: str = "nodes") -> Field:
        """The field, with whatever lies outside it and changes the output when it is deleted."""
        self.require(over)
        field, rim = self.field, Rim(EMPTY, EMPTY)
        if field.trace.level != "graph" and not field.trace.opaque and (not self._proof or self._proof.depth):
            rim = self._rim()
        return Field(field.context, field.questions, perturbed=True, progress=field.progress, rim=rim)

    def _rim(self) -> Rim:
        field, editor = self.field, self.editor
        if not self._proof and len(editor.nodes) < SMALL:
            return Rim(editor.nodes, editor.edges)
        own = field.edges[field.edges < self.graph.num_stored_edges]
        leaving, entering = self._touching(field.nodes)
        for edges in (own, distinct(own, entering), distinct(own, entering, leaving), editor.edges):
            nodes = distinct(field.nodes, *self.graph.edge_index[:, edges])
            inside = Edits(np.isin(editor.nodes, nodes)[None], np.isin(editor.edges, edges)[None])
            if (inside.nodes.all() and inside.edges.all()) or self._changes_nothing(inside):
                return Rim(EMPTY, edges)
        return Rim(editor.nodes, editor.edges)

    def _changes_nothing(self, edits: Edits) -> bool:
        # Nodes that are not wanted lose their features too, but these lie outside the field.
        with suppress(GlassgraphError):
            return self._agree(self._run(self.editor, edits)[0], torch.from_numpy(self.field.outputs), 1e-5)
        return False

    def _agree(self, ours: Tensor, theirs: Tensor, tolerance: float = 1e-4) -> bool:
        return self._binding.reader.agree(ours, theirs, self._place.trace, tolerance)

    def without_edges(self, ids: Array, kept: Array) -> Edits:
        """`kept` is copies × `ids`."""
        self.require("edges")
        edits = self.editor.unedited[[0] * len(kept)]
        edits.edges[:, self.edges.searchsorted(ids)] = kept
        return edits

    def without_nodes(self, ids: Array, kept: Array) -> Edits:
        edits = self.editor.unedited[[0] * len(kept)]
        edits.nodes[:, self.nodes.searchsorted(ids)] = kept
        return edits

    def outputs(self, edits: Edits) -> Tensor:
        """Copies × outputs."""
        if self._proof and not self._proof.refuted:
            with suppress(GlassgraphError):
                if (outputs := self._side_by_side(edits, self._proof)) is not None:
                    return outputs
        try:
            outputs = torch.cat([self._alone(edits[[copy]]) for copy in range(len(edits))])
            unedited = None if self._is_checked else self._alone(self.editor.unedited)
        except GlassgraphError as error:
            raise GlassgraphError(
                f'The model cannot run once some of the graph is deleted. Use removal="mask". ({error})'
            ) from error
        if unedited is not None and not self._agree(unedited, torch.from_numpy(self.field.outputs)):
            raise GlassgraphError(
                "The model does not give its own output on a rebuilt copy of the graph, so nothing can "
                'be deleted from it. Use removal="mask".'
            )
        self._is_checked = True
        return outputs

    def _side_by_side(self, edits: Edits, proof: Proof) -> Tensor | None:
        """None if these copies turn out not to be covered by the proof."""
        graph, step = self.graph, len(edits)
        if any(
            graph.store(key)[name].layout is torch.strided for key, name in graph.schema.named("adjacency")
        ):
            step = max(_MOST_DENSE_NODES // len(self.nodes), 1)
        runs = [self._run(self.editor, edits[start : start + step]) for start in range(0, len(edits), step)]
        if any(signature != self.field.trace.signature for _, signature in runs):
            return None
        outputs = torch.cat([outputs for outputs, _ in runs])
        # One copy of each new size is checked against the whole edited graph alone.
        # From the end, since the first copy is the one that no offset touches.
        for copy, size in reversed(list(enumerate(self._sizes(edits)))):
            if proof.has_checked(size):
                continue
            alone, signature = self._run(self._whole, self._on_whole(edits[[copy]]))
            is_same = signature == self.field.trace.signature
            if not proof.stands(size, is_same, self._agree(outputs[[copy]], alone)):
                return None
        return outputs

    def _on_whole(self, edits: Edits) -> Edits:
        whole = self._whole
        found = whole.unedited[[0]]
        found.nodes[:, whole.nodes.searchsorted(self.nodes)] = edits.nodes
        found.edges[:, whole.edges.searchsorted(self.edges)] = edits.edges
        return found

    def _alone(self, edits: Edits) -> Tensor:
        return self._run(self._whole, self._on_whole(edits))[0]

    @torch.no_grad()
    def _run(self, editor: GraphEditor, edits: Edits) -> tuple[Tensor, Signature]:
        edited, span = editor.assemble(edits), self.field.trace.span
        rows, count = self.rows(editor, edited)
        blank = {"node": ~edits.nodes & (edited.nodes >= 0), "edge": ~edits.edges & (edited.edges >= 0)}
        if any(blank[level].any() for level in self._embedded_levels):
            outputs, signature = self._with_blank_embeddings(editor, edited, blank)
        else:
            mode = Inference()
            outputs = self._binding.reader.call(edited.data, span, count, mode=mode)
            signature = mode.signature
            if self._binding.reader.readout.slack(to_array(outputs)).max(initial=0) > _MOST_SLACK:
                # The model has rounded a probability close to 1, and its recording has the digits.
                outputs = self._recorded(editor.assemble(edits)).outputs
        return outputs[to_tensor(rows, outputs.device)].cpu(), signature

    @cached_property
    def _embedded_levels(self) -> set[str]:
        """Those whose features are not numbers in the data that could be zeroed there."""
        sources: list[Source] = [value.site for value in self._place.trace.inputs]
        levels = {s.attribute.level for s in sources if s.columns is not None or not s.attribute.name}
        return {level for level in ("node", "edge") if level in levels}

    def _recorded(self, edited: Edited) -> Trace:
        graph = Graph(edited.data, self.graph.schema, len(edited.nodes) if self.graph.is_batch else None)
        return self._binding.reader.traces(graph)[self.field.trace.node_type]

    def _with_blank_embeddings(
        self, editor: GraphEditor, edited: Edited, blank: dict[str, Array]
    ) -> tuple[Tensor, Signature]:
        """Only a recording shows where integers are embedded."""
        trace = self._recorded(edited).replayed
        inputs = {}
        for source in (value.site for value in trace.inputs if value.site.attribute.level in blank):
            level, span = source.attribute.level, source.attribute.span
            ids, numbers = (editor.nodes, edited.nodes) if level == "node" else (editor.edges, edited.edges)
            before = (self.graph.node_spans if level == "node" else self.graph.edge_spans)[span.key]
            zeroed = numbers[blank[level] & (ids >= before.start) & (ids < before.stop)] + span.start
            rows = to_tensor(np.flatnonzero(np.isin(source.owners, zeroed)), trace.device)
            inputs[source] = source.tensor.index_fill(0, rows, 0)
        return result_of(trace.root, inputs), trace.signature

    def rows(self, editor: GraphEditor, edited: Edited) -> tuple[Array, int]:
        """The output row of each copy, and how many rows the model will give."""
        copies, trace = len(edited.nodes), self.field.trace
        if trace.span:
            count = self.graph.store(trace.span.key, edited.data).num_nodes
            return np.ascontiguousarray(edited.nodes[:, editor.focus[0]]), count
        if self._place.edge is not None:
            span = self.graph.edge_spans[self._binding.edge_type]
            own = edited.edges[:, (editor.edges >= span.start) & (editor.edges < span.stop)]
            return np.ascontiguousarray(edited.edges[:, editor.focus_edge[0]]), int((own >= 0).sum())
        each = 2 if self._pinned.link else 1
        return each * np.arange(copies), each * copies
