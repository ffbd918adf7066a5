"""The things that can be taken away from a field, and the explained output without them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch

from ..errors import GlassgraphError
from .arrays import Array, rows_of, to_array
from .copies import chunks, halving, require_affordable
from .deletion import Deleter
from .field import Field
from .masking import Masker, Over
from .scores import Scores, on_explained_node

Removal = Literal["mask", "delete"]


def edge_items(field: Field, paired: bool) -> tuple[Array, int]:
    """Each edge's item, and how many there are. Paired, the two directions between two nodes are one."""
    count, (source, destination) = len(field.nodes), field.edge_index
    numbers = np.arange(len(source))
    if not paired or not len(source):
        return numbers, len(source)
    forward, backward = source * count + destination, destination * count + source
    known = np.sort(forward)
    two_way = known[np.minimum(known.searchsorted(backward), len(known) - 1)] == backward
    if len(repeated := np.flatnonzero(~two_way & np.isin(forward, known[1:][known[1:] == known[:-1]]))):
        # Parallel edges go as one if they have a reverse, even where that lies outside the field.
        ends = field.graph.edge_index[:, rows_of(field.edges[repeated])]
        reverses = field.graph.edge_index[::-1, field.graph.by_endpoint[0].positions(np.unique(ends[1]))]
        width = [field.graph.num_nodes, 1]
        two_way[repeated] = np.isin(width @ ends, width @ reverses)
    distinct, items = np.unique(
        np.where(two_way, np.minimum(forward, backward), count * count + numbers), return_inverse=True
    )
    return items, len(distinct)


class Items:
    """For a field of one target."""

    def __init__(self, field: Field, over: Over, removal: Removal, paired: bool = True) -> None:
        _require(field, over, removal)
        # A feature column cannot be deleted, only zeroed.
        self._editor = Deleter(field) if removal == "delete" and over != "features" else None
        self.field = field = self._editor.widened(over) if self._editor else field
        self.over, self._masker = over, Masker(field)
        if over == "edges":
            self.of_element, self.count = edge_items(field, paired)
        elif over == "nodes":
            self.of_element, self.count = np.arange(len(field.nodes)), len(field.nodes)
        else:
            # The features of the whole graph follow those of the nodes.
            self._widths = [field.trace.columns[1][level] for level in ("node", "graph")]
            self.columns, self.graph_columns = self._masker.used_columns(), self._masker.used_columns("graph")
            used = np.concatenate([self.columns, self._widths[0] + self.graph_columns])
            self.of_element = np.zeros(sum(self._widths), dtype=np.int64)
            self.of_element[used], self.count = np.arange(len(used)), len(used)

    @property
    def nodes_outside(self) -> int:
        """How many nodes beyond the field a deletion runs, where it must run the whole graph."""
        editor = self._editor
        return 0 if editor is None or editor.is_local else len(editor.nodes) - len(self.field.nodes)

    def require_affordable(self, runs: int, remedy: str) -> None:
        if whole := self.nodes_outside // len(self.field.nodes):
            runs, remedy = runs * (1 + whole), f'{remedy} or use removal="mask"'
        require_affordable(self.field, self._masker.program, runs, remedy)

    def explained(self, copies: int, kept: Callable[[slice], Array]) -> Array:
        """The explained output of each copy."""
        explained: Array = self.outputs(copies, kept) @ self.field.questions[0].direction
        return explained

    @halving
    def outputs(self, copies: int, kept: Callable[[slice], Array]) -> Array:
        """Copies × outputs. `kept` gives copies × items, true for those that stay."""
        field, program = self.field, self._masker.program
        if not self.count:
            return np.tile(field.outputs, (copies, 1))
        extra = len(self.of_element) + self.count
        if self._editor:
            extra += self._editor.input_size
        elif self.over == "features":
            extra += sum(feed.tensor.numel() for feed in program.feeds) * program.plan.widest_projection
        results = np.empty((copies, field.outputs.shape[1]))
        for chunk in chunks(field, program, copies, extra=extra):
            masks = kept(chunk)[:, self.of_element]
            results[chunk] = self._deleted(self._editor, masks) if self._editor else self._masked(masks)
        if not np.isfinite(results).all():
            raise GlassgraphError(
                f"The model gives NaN or infinity once some {self.over} are removed, as dividing by the "
                "norm of zeroed features does. Try another `over` or `removal`."
            )
        return results

    @torch.inference_mode()
    def _masked(self, masks: Array) -> Array:
        factors = torch.from_numpy(masks).to(self.field.device, self.field.dtype)
        named: dict[str, torch.Tensor] = {self.over: factors}
        if self.over == "features" and self._widths[1]:
            named["features"], named["graph_features"] = factors.tensor_split(self._widths[:1], dim=1)
        return to_array(self._masker.outputs(**named))[:, 0]

    def _deleted(self, editor: Deleter, masks: Array) -> Array:
        if self.over == "nodes":
            return to_array(editor.outputs(editor.without_nodes(self.field.nodes, masks)))
        return to_array(editor.outputs(editor.without_edges(self.field.edges, masks)))

    def scores(self, values: Array) -> Scores:
        """A value for each item, as scores. Both directions of a paired edge carry the pair's value."""
        if self.over == "features":
            scores, (of_nodes, of_graph) = Scores(), np.split(values, [len(self.columns)])
            if self._widths[0]:
                scores.feature_scores = on_explained_node(self.field, self.columns, of_nodes)
            if self._widths[1]:
                scores.graph_feature_scores = np.zeros((1, self._widths[1]))
                scores.graph_feature_scores[0, self.graph_columns] = of_graph
            return scores
        if self.over == "nodes":
            return Scores(node_scores=values, field=self.field)
        return Scores(edge_scores=values[self.of_element], field=self.field)


def _require(field: Field, over: Over, removal: Removal) -> None:
    trace = field.trace
    if over == "edges" and removal == "mask" and not trace.taps:
        raise GlassgraphError(f'Edges cannot be masked: {trace.why_no_messages}. Use removal="delete".')
    maskable = trace.columns[1]["node"] or (over == "features" and trace.columns[1]["graph"])
    if over != "edges" and not maskable and (over == "features" or removal == "mask"):
        raise GlassgraphError('The model reads no node features that could be masked. Use over="edges".')
