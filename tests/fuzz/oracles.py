"""The right values, from the model itself on one graph at a time. Nothing here imports Glassgraph."""

from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch_geometric import nn as pyg

from . import edits
from .models import Lookup, call, forget

_CRASHES = (RuntimeError, ValueError, IndexError)


class Oracle:
    """A value is NaN where the model has none: it crashes, or the edit has no meaning.

    A prediction is named by its `graph` and its `row` of the output. `direction` weighs the columns.
    """

    def __init__(self, model):
        self.model, self.recipe = model, model.recipe
        self.level, self.features = self.recipe.level, self.recipe.features
        self._lookups = [module for module in model.modules() if isinstance(module, Lookup)]
        self._cached = self.recipe.any_piece("cached")
        self._unedited = {}

    def _run(self, graph, factors):
        """What enters the model's head and what leaves it. `factors` scale features, or their embeddings."""
        graph, entered = graph.clone(), []
        for name, factor in factors.items():
            if graph[name].is_floating_point():
                graph[name] = graph[name] * factor.view(graph[name].shape).to(graph[name].dtype)

        def scale(lookup, _, rows):
            return rows * factors[lookup.attribute][:, lookup.column, None].to(rows.dtype)

        if self._cached:
            forget(self.model)
        with ExitStack() as hooks:
            for lookup in self._lookups:
                if lookup.attribute in factors:
                    hooks.enter_context(lookup.register_forward_hook(scale))
            hooks.enter_context(self.model.ending.register_forward_pre_hook(lambda _, z: entered.extend(z)))
            out = call(self.model, graph)
        return entered[0].double(), out.double().view(-1, self.recipe.columns)

    def outputs(self, graph, factors=None):
        """Rows × columns of logits, or of regression values."""
        head = self.recipe.ending
        entered, out = self._run(graph, factors or {})
        if head.stripped or head.returns == "raw":
            return entered if head.stripped else out
        if self.recipe.kind != "multiclass":
            return out.logit()
        logarithms = out if head.returns == "log_probs" else out.log()
        return logarithms - logarithms.mean(1, keepdim=True)

    @torch.no_grad()
    def unedited(self, graph):
        """As `outputs`, but computed once for each graph."""
        if self._unedited is None:
            return self.outputs(graph)
        if id(graph) not in self._unedited:
            # The graph is kept too, so that no other can take its id.
            self._unedited[id(graph)] = graph, self.outputs(graph)
        return self._unedited[id(graph)][1]

    def probabilities(self, graph):
        returns, kind, out = self.recipe.ending.returns, self.recipe.kind, self._run(graph, {})[1]
        if returns != "probs":
            out = (
                out.exp()
                if returns == "log_probs"
                else out.softmax(1)
                if kind == "multiclass"
                else out.sigmoid()
            )
        return torch.cat([1 - out, out], 1) if kind == "binary" else out

    @contextmanager
    def rounding(self, size):
        """Within it, each layer's output is off by a random relative error of this size."""

        def disturb(_, __, out):
            return (out.double() * (1 + size * torch.randn(out.shape, dtype=torch.float64))).to(out.dtype)

        with ExitStack() as hooks:
            for module in self.model.modules():
                if isinstance(module, nn.Linear | pyg.Linear) or module in (
                    *self.model.steps,
                    self.model.ending,
                ):
                    hooks.enter_context(module.register_forward_hook(disturb))
            known, self._unedited = self._unedited, None
            hooks.callback(setattr, self, "_unedited", known)
            yield

    @torch.no_grad()
    def sorts_a_tie(self, graph):
        """Whether sort pooling meets equal keys. Saturated nodes have no gradient that would show it."""
        keys = []
        with ExitStack() as hooks:
            for module in self.model.modules():
                if isinstance(module, pyg.SortAggregation):
                    hooks.enter_context(
                        module.register_forward_pre_hook(lambda _, x: keys.append(x[0][:, -1]))
                    )
            self.outputs(graph)
        return any(len(key.unique()) < len(key) for key in keys)

    def _ones(self, graph, level):
        """A factor for each feature of a level, as rows × columns."""
        factors = {}
        for name in self.features[level]:
            shape = graph[name].shape
            shape = (1, shape.numel()) if level == "graph" else (shape[0], shape[1:].numel())
            factors[name] = torch.ones(shape, dtype=torch.float64)
        return factors

    def gradient_x_input(self, graph, row, direction):
        """Rows × columns for each level that has features."""
        with torch.enable_grad():
            levels = {level: self._ones(graph, level) for level, names in self.features.items() if names}
            factors = {name: f.requires_grad_() for level in levels.values() for name, f in level.items()}
            output = self.outputs(graph, factors)[row] @ direction
            try:
                slopes = torch.autograd.grad(output, list(factors.values()), materialize_grads=True)
            except RuntimeError:
                # Torch cannot differentiate a sparse product under autocast.
                slopes = [factor * torch.nan for factor in factors.values()]
        by_name = dict(zip(factors, slopes, strict=True))
        return {level: torch.cat([by_name[name] for name in names], 1) for level, names in levels.items()}

    def temperature_x_gradient(self, graph, row, direction):
        """The same for the plain number that a model may read."""
        with torch.enable_grad():
            graph, factor = graph.clone(), torch.ones((), dtype=torch.float64, requires_grad=True)
            graph.temperature = graph.temperature * factor
            return torch.autograd.grad(self.outputs(graph)[row] @ direction, factor)[0].view(1, 1)

    def after(self, edit):
        """The outputs for the graph and row that `edit()` returns, with any factors as a third value."""
        try:
            graph, row, *factors = edit()
            outputs = self.outputs(graph, *factors)[row]
        except _CRASHES:
            outputs = torch.full([self.recipe.columns], torch.nan, dtype=torch.float64)
        return outputs.where(outputs.isfinite(), torch.nan)

    def _falls(self, graph, row, direction, edit, items):
        before = self.unedited(graph)[row]
        falls = {item: (before - self.after(lambda item=item: edit(item))) @ direction for item in set(items)}
        return torch.tensor([falls[item] for item in items], dtype=torch.float64)

    def masked_nodes(self, graph, row, direction):
        def mask(node):
            return graph, row, self._blank(graph, "node", node)

        return self._falls(graph, row, direction, mask, range(graph.num_nodes))

    def _blank(self, graph, level, item):
        factors = self._ones(graph, level)
        for factor in factors.values():
            factor[item] = 0
        return factors

    def masked_columns(self, graph, row, direction):
        def mask(column):
            return edits.with_value(graph, ["x"], (slice(None), column)), row

        return self._falls(graph, row, direction, mask, range(graph.x.size(1)))

    def deleted_nodes(self, graph, row, direction):
        nodes = range(graph.num_nodes)

        def delete(node):
            if node in edits.focus(self.level, graph, row):
                return graph, row, self._blank(graph, "node", node)
            return edits.with_nodes(self.level, graph, row, [other for other in nodes if other != node])

        return self._falls(graph, row, direction, delete, nodes)

    def deleted_edges(self, graph, row, direction, groups):
        """`groups` has, for each edge, the edges that go with it."""

        def delete(group):
            if self.level == "edge" and row in group:
                rest, own = edits.without_edges(self.level, graph, row, set(group) - {row})
                return rest, own, self._blank(rest, "edge", own)
            return edits.without_edges(self.level, graph, row, group)

        return self._falls(graph, row, direction, delete, groups)


def edge_groups(pairs, paired):
    """An edge that has a reverse goes together with every other edge between its two nodes."""
    return [
        tuple(other for other, pair in enumerate(pairs) if pair in ((a, b), (b, a)))
        if paired and (b, a) in pairs
        else (edge,)
        for edge, (a, b) in enumerate(pairs)
    ]
