"""Deletes nodes or edges for real. Degrees then change, so this runs the model itself and not the tape."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import to_edge_index, to_torch_csr_tensor

from ..errors import GlassgraphError
from .arrays import Array, distinct, to_tensor
from .field import Field
from .graph import Span
from .outputs import agree


@dataclass(frozen=True)
class Edits:
    """Copies × an editor's nodes or edges: true for those that stay. `blank` nodes have zeroed features."""

    nodes: Array
    edges: Array
    blank: Array

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, copies: slice) -> "Edits":
        return Edits(self.nodes[copies], self.edges[copies], self.blank[copies])

    def __add__(self, other: "Edits") -> "Edits":
        return Edits(
            *(np.vstack(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def _within(ids: Array, span: Span) -> slice:
    return slice(*ids.searchsorted([span.start, span.stop]))


class Editor:
    """For a field of one target. Edits are made on the smallest region that gives the model's own output."""

    def __init__(self, field: Field) -> None:
        self.field, self.graph = field, field.graph
        self._place, self._expected = field.questions[0].place, torch.from_numpy(field.questions[0].outputs)
        self._leaving, self._entering = (index.positions(field.nodes) for index in self.graph.by_endpoint)
        self._touching = edges = distinct(self._entering, self._leaving)
        self._renumbers = self._batches = self._settle_on(
            distinct(field.nodes, *self.graph.edge_index[:, edges]), edges
        )
        member = self._place.member
        if not self._renumbers and not self._settle_on(
            *(np.arange(*starts[member : member + 2]) for starts in self.graph.starts)
        ):
            raise GlassgraphError(
                "The model does not give its own output on a rebuilt copy of the graph, so nothing can "
                'be deleted from it. Use removal="mask".'
            )

    def _settle_on(self, nodes: Array, edges: Array) -> bool:
        """Takes sorted flat ids as the region, and says whether it will do."""
        self.nodes, self.edges = nodes, edges
        self._ends = nodes.searchsorted(self.graph.edge_index[:, edges])
        self._focus = nodes.searchsorted(self._place.focus)
        everything = np.ones((1, len(nodes)), dtype=bool)
        self.unedited = Edits(everything, np.ones((1, len(edges)), dtype=bool), ~everything)
        return self._is_exact(self.unedited)

    def _is_exact(self, edits: Edits) -> bool:
        try:
            return agree(self._run(edits)[0], self._expected, tolerance=1e-5)
        except GlassgraphError:
            return False

    @property
    def input_size(self) -> int:
        """How many features one copy holds."""
        return len(self.nodes) * self.field.trace.columns[1]["node"]

    def widened(self) -> Field:
        """The field, with the edges at its rim where deleting those can change the output."""
        field = self.field
        for edges in (field.edges, distinct(field.edges, self._entering), self._touching):
            outside = np.isin(self.edges, self._touching) & ~np.isin(self.edges, edges)
            if not outside.any() or self._is_exact(replace(self.unedited, edges=~outside[None])):
                break
        return Field(
            field.context, field.questions, perturbed=True, progress=field.progress, extra_edges=edges
        )

    def without_edges(self, ids: Array, kept: Array) -> Edits:
        """`kept` is copies × `ids`."""
        nodes, edges = (
            np.ones((len(kept), len(all_ids)), dtype=bool) for all_ids in (self.nodes, self.edges)
        )
        edges[:, self.edges.searchsorted(ids)] = kept
        return Edits(nodes, edges, ~nodes)

    def without_nodes(self, ids: Array, kept: Array) -> Edits:
        """The explained nodes cannot go, and a graph cannot be empty: those nodes are blanked instead."""
        wanted = np.ones((len(kept), len(self.nodes)), dtype=bool)
        wanted[:, self.nodes.searchsorted(ids)] = kept
        nodes = wanted.copy()
        nodes[:, self._focus] = True
        nodes[:, 0] |= ~nodes.any(1)
        edges = nodes[:, self._ends[0]] & nodes[:, self._ends[1]]
        if not self._renumbers and self.field.trace.level != "graph":
            nodes[:] = True
        return Edits(nodes, edges, nodes & ~wanted)

    def outputs(self, edits: Edits) -> Tensor:
        """Copies × outputs."""
        if self._batches and len(edits) > 1:
            # An unedited copy rides along, to catch a model that mixes the graphs of a batch.
            try:
                outputs = self._run(edits + self.unedited)
                self._batches = agree(outputs[-1], self._expected, tolerance=1e-5)
            except (GlassgraphError, RuntimeError):
                self._batches = False
            if self._batches:
                return outputs[:-1]
        try:
            return torch.cat([self._run(edits[copy : copy + 1]) for copy in range(len(edits))])
        except GlassgraphError as error:
            raise GlassgraphError(
                f'The model cannot run once some of the graph is deleted. Use removal="mask". ({error})'
            ) from error

    @torch.no_grad()
    def _run(self, edits: Edits) -> Tensor:
        data, rows, count = self.assemble(edits)
        outputs = self.field.context.binding.reader.call(data, self.field.trace.span, count)
        return outputs[to_tensor(rows, outputs.device)].cpu()

    def assemble(self, edits: Edits) -> tuple[Any, Array, int]:
        """The copies as one input to the model, the output row of each, and how many rows it will give."""
        graph, device, copies = self.graph, self.field.device, len(edits)
        kind, batched = HeteroData if graph.typed else Data, copies > 1 or isinstance(graph.data, Batch)
        data = Batch(_base_cls=kind) if batched else kind()
        numbers = np.empty(edits.nodes.shape, dtype=np.int64)
        rows = {
            ("graph", key): np.full(copies, self._place.member)
            for key in [*graph.node_spans, *graph.edge_spans]
        }
        for key, span in graph.node_spans.items():
            own, store = _within(self.nodes, span), graph.store(key, data)
            stays = edits.nodes[:, own]
            numbers[:, own] = stays.cumsum().reshape(stays.shape) - 1
            owners, positions = stays.nonzero()
            rows["node", key], store.num_nodes = self.nodes[own][positions] - span.start, len(owners)
            if batched:
                store.batch = to_tensor(np.ascontiguousarray(owners), device)
                store.ptr = to_tensor(owners.searchsorted(np.arange(copies + 1)), device)
        for key, span in graph.edge_spans.items():
            own = _within(self.edges, span)
            owners, positions = edits.edges[:, own].nonzero()
            rows["edge", key] = self.edges[own][positions] - span.start
            self._connect(data, key, numbers[owners, self._ends[:, own][:, positions]], rows["edge", key])
        for attribute in graph.attributes:
            span = attribute.span
            tensor = graph.tensor(attribute).index_select(
                0, to_tensor(rows[attribute.level, span.key], device)
            )
            if attribute.name == "x" and edits.blank.any():
                own = _within(self.nodes, span)
                tensor[to_tensor(np.flatnonzero(edits.blank[:, own][edits.nodes[:, own]]), device)] = 0
            graph.store(span.key, data)[attribute.name] = tensor
        if batched:
            data._num_graphs = copies
        if self.field.trace.level == "graph":
            return data, np.arange(copies), copies
        focus = numbers[:, self._focus]
        if predicted := self.field.trace.span:
            return data, focus[:, 0], len(rows["node", predicted.key])
        links = graph.store(self.field.context.binding.link_type, data)
        links.edge_label_index = to_tensor(np.tile(focus.T, 2), device)
        return data, np.arange(copies), 2 * copies

    def _connect(self, data: Any, key: Any, pairs: Array, edges: Array) -> None:
        """Gives `data` its edges of one type, in the forms that the original has."""
        graph, device = self.graph, self.field.device
        original, store, edge_index = (
            graph.store(key),
            graph.store(key, data),
            to_tensor(np.ascontiguousarray(pairs), device),
        )
        if "adj_t" in original:
            size = [graph.store(span.key, data).num_nodes for span in reversed(graph.ends(key))]
            values = to_edge_index(original.adj_t)[1][to_tensor(edges, device)]
            store.adj_t = to_torch_csr_tensor(edge_index.flip(0), values, size)
        if "edge_index" in original or "adj_t" not in original:
            store.edge_index = edge_index
