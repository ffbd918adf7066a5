"""Deletes nodes or edges for real. Degrees then change, so this runs the model itself and not the tape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import to_edge_index, to_torch_csr_tensor

from ..errors import GlassgraphError
from .arrays import Array, distinct, to_tensor
from .field import Field
from .graph import Span, batch_of
from .outputs import agree


@dataclass(frozen=True)
class Region:
    """Part of a graph, as sorted flat ids. `blank` nodes stay, with their features set to zero."""

    nodes: Array
    edges: Array
    blank: Array


class Editor:
    """For a field of one target. Edits are made on the smallest region that gives the model's own output."""

    def __init__(self, field: Field) -> None:
        self.field, self.graph = field, field.graph
        self._place, self._expected = field.questions[0].place, torch.from_numpy(field.questions[0].outputs)
        graph, nothing = self.graph, field.nodes[:0]
        self._leaving, self._entering = (index.positions(field.nodes) for index in graph.by_endpoint)
        edges = distinct(self._entering, self._leaving)
        self.region = Region(distinct(field.nodes, *graph.edge_index[:, edges]), edges, nothing)
        self._renumbers = self._batches = self._is_exact([self.region])
        if not self._renumbers:
            member = self._place.member
            nodes, edges = (np.arange(*starts[member : member + 2]) for starts in graph.starts)
            self.region = Region(nodes, edges, nothing)
            if not self._is_exact([self.region]):
                raise GlassgraphError(
                    "The model does not give its own output on a rebuilt copy of the graph, so nothing can "
                    'be deleted from it. Use removal="mask".'
                )

    def _is_exact(self, regions: Sequence[Region]) -> bool:
        try:
            return agree(self._run(regions)[0], self._expected, tolerance=1e-5)
        except GlassgraphError:
            return False

    def widened(self) -> Field:
        """The field, with the edges at its rim where deleting those can change the output."""
        field, region = self.field, self.region
        for edges in (
            field.edges,
            distinct(field.edges, self._entering),
            distinct(self._entering, self._leaving),
        ):
            outside = np.setdiff1d(distinct(self._entering, self._leaving), edges, assume_unique=True)
            if not len(outside) or self._is_exact(
                [Region(region.nodes, np.setdiff1d(region.edges, outside), region.blank)]
            ):
                break
        return Field(
            field.context, field.questions, perturbed=True, progress=field.progress, extra_edges=edges
        )

    def without(self, nodes: Array, edges: Array) -> Region:
        """The explained nodes cannot go, and a graph cannot be empty: those nodes are blanked instead."""
        region, focus = self.region, np.array(self._place.focus, dtype=np.int64)
        gone = np.setdiff1d(nodes, focus)
        if len(gone) == len(region.nodes):
            gone = gone[1:]
        dead = np.isin(self.graph.edge_index[:, region.edges], gone).any(0) | np.isin(region.edges, edges)
        if not self._renumbers and self.field.trace.level != "graph":
            return Region(region.nodes, region.edges[~dead], nodes)
        return Region(np.setdiff1d(region.nodes, gone), region.edges[~dead], np.setdiff1d(nodes, gone))

    def outputs(self, regions: Sequence[Region]) -> Tensor:
        """Regions × outputs."""
        if self._batches and len(regions) > 1:
            # An unedited copy rides along, to catch a model that mixes the graphs of a batch.
            try:
                outputs = self._run([*regions, self.region])
                self._batches = agree(outputs[-1], self._expected, tolerance=1e-5)
            except (GlassgraphError, RuntimeError):
                self._batches = False
            if self._batches:
                return outputs[:-1]
        return torch.cat([self._run([region]) for region in regions])

    @torch.no_grad()
    def _run(self, regions: Sequence[Region]) -> Tensor:
        data, rows, count = self.assemble(regions)
        outputs = self.field.context.binding.reader.call(data, self.field.trace.span, count)
        return outputs[to_tensor(rows, outputs.device)].cpu()

    def assemble(self, regions: Sequence[Region]) -> tuple[Any, Array, int]:
        """The regions as one input to the model, the output row of each, and how many rows it will give."""
        graph, level = self.graph, self.field.trace.level
        parts = [self._build(region) for region in regions]
        data = batch_of(parts) if len(parts) > 1 or isinstance(graph.data, Batch) else parts[0]
        for key in graph.edge_spans:
            if "adj_t" in graph.store(key):
                store, (sources, destinations) = graph.store(key, data), graph.ends(key)
                size = [graph.store(span.key, data).num_nodes for span in (destinations, sources)]
                store.adj_t = to_torch_csr_tensor(store.edge_index.flip(0), store.pop("edge_value"), size)
                if "edge_index" not in graph.store(key):
                    del store.edge_index
        if level == "graph":
            return data, np.arange(len(regions)), len(regions)

        def rows(node: int, span: Span) -> tuple[Array, int]:
            bounds = np.array(
                [region.nodes.searchsorted([span.start, node, span.stop]) for region in regions]
            )
            counts = bounds[:, 2] - bounds[:, 0]
            return counts.cumsum() - counts + bounds[:, 1] - bounds[:, 0], int(counts.sum())

        if span := self.field.trace.span:
            return data, *rows(self._place.focus[0], span)
        link_type = self.field.context.binding.link_type
        ends = np.array([rows(*end)[0] for end in zip(self._place.focus, graph.ends(link_type), strict=True)])
        graph.store(link_type, data).edge_label_index = to_tensor(np.tile(ends, 2), self.field.device)
        return data, np.arange(len(regions)), 2 * len(regions)

    def _build(self, region: Region) -> Any:
        graph, device = self.graph, self.field.device
        data = HeteroData() if graph.typed else Data()
        ids = {"node": region.nodes, "edge": region.edges, "graph": np.array([self._place.member])}

        def own(level: str, span: Span) -> Array:
            return ids[level][slice(*ids[level].searchsorted([span.start, span.stop]))]

        for key, span in graph.node_spans.items():
            graph.store(key, data).num_nodes = len(own("node", span))
        for key, span in graph.edge_spans.items():
            edges, store = own("edge", span), graph.store(key, data)
            pairs = zip(graph.ends(key), graph.edge_index[:, edges], strict=True)
            store.edge_index = to_tensor(
                np.array([own("node", end).searchsorted(row) for end, row in pairs]), device
            )
            if "adj_t" in graph.store(key):
                store.edge_value = to_edge_index(graph.store(key).adj_t)[1][
                    to_tensor(edges - span.start, device)
                ]
        for attribute in graph.attributes:
            chosen = own(attribute.level, attribute.span)
            tensor = graph.tensor(attribute).index_select(0, to_tensor(chosen - attribute.span.start, device))
            if attribute.name == "x" and len(region.blank):
                tensor[to_tensor(np.isin(chosen, region.blank), device)] = 0
            graph.store(attribute.span.key, data)[attribute.name] = tensor
        return data
