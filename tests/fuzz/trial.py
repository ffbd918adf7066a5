"""One seed's model, data and question, and how two sets of numbers are judged to agree."""

import random
from functools import cached_property, partial

import torch
from torch import nn

import glassgraph as gg

from .data import draw_graphs
from .models import build_model, call, forget
from .oracles import Oracle
from .recipes import draw_recipe

_PRECISIONS = {
    # The type's unit of rounding, and the error that is allowed relative to the largest value.
    "float64": (2.0**-52, 1e-9),
    "float32": (2.0**-23, 5e-5),
    "float16": (2.0**-10, 1e-2),
    "bfloat16": (2.0**-7, 6e-2),
    "autocast": (2.0**-7, 6e-2),
}
_DISTURBANCES = 8


class Wrong(Exception):
    """Glassgraph gave another number than the oracle."""


class Undefined(Exception):
    """The oracle has no value, or rounding decides it, as at a tie."""


class Trial:
    def __init__(self, seed):
        chance = random.Random(seed)
        while not self._draw(chance):
            continue
        self.rounding, self.tolerance = _PRECISIONS[self.recipe.dtype]
        self.places = [(at, row) for at, outputs in enumerate(self.outputs) for row in range(len(outputs))]
        self.place = chance.choice(self.places)
        # Recording a graph takes most of the time, so only one other graph is asked about.
        asked = {self.place[0], chance.randrange(len(self.graphs))}
        self.places = [(at, row) for at, row in self.places if at in asked]
        self.graph, self.row = self.graphs[self.place[0]], self.place[1]
        self.index = self.index_of(self.graphs, *self.place)
        self.choice, self.direction = self._question(chance)

    def _draw(self, chance):
        """False if PyTorch cannot run the model on its own data, as with `cdist` in half precision."""
        self.recipe = draw_recipe(chance)
        torch.manual_seed(chance.getrandbits(32))
        self.graphs = draw_graphs(self.recipe, chance)
        try:
            self.oracle = Oracle(build_model(self.recipe, self.graphs[0]))
            self.outputs = [self.oracle.unedited(graph) for graph in self.graphs]
        except (RuntimeError, ValueError):
            return False
        return all(outputs.isfinite().all() for outputs in self.outputs)

    def _question(self, chance):
        kind, columns = self.recipe.kind, self.recipe.columns
        if kind == "binary":
            target = chance.randrange(2)
            return {"target": target}, torch.tensor([2.0 * target - 1], dtype=torch.float64)
        unit = torch.eye(columns, dtype=torch.float64)
        if kind == "multiclass" and chance.random() < 0.3:
            target, versus = chance.sample(range(columns), 2)
            return {"target": target, "versus": versus}, unit[target] - unit[versus]
        target = chance.randrange(columns)
        return {"target": target}, unit[target]

    def index_of(self, graphs, at, row):
        """What the documentation calls this row of this graph's output."""
        level = self.recipe.level
        parts = [] if level == "graph" else [row]
        if level == "link":
            links = graphs[at].edge_label_index.T.tolist()
            parts = links[row] + [links[:row].count(links[row])] * (links.count(links[row]) > 1)
        parts = [at] * bool(self.recipe.graphs) + parts
        return parts[0] if len(parts) == 1 else tuple(parts)

    def open(self, graphs):
        """The oracle has its first outputs by now, so a case that altered the model would disagree."""
        recipe, model, keywords = self.recipe, self.oracle.model, {"device": "cpu"}
        forget(model)
        if recipe.has("warm") and recipe.any_piece("cached"):
            with torch.no_grad():
                call(model, graphs[0].clone())
        model.train(recipe.has("training_mode"))
        if recipe.call == "forward":
            keywords["forward"] = call
        elif recipe.has("tuple"):
            keywords["output"] = 0
        if recipe.call == "data_parallel":
            model = nn.DataParallel(model)
        graphs = [graph.clone() for graph in graphs]
        try:
            return gg.Case(model, graphs if recipe.graphs else graphs[0], recipe.task, **keywords)
        finally:
            model.eval()

    @cached_property
    def case(self):
        return self.open(self.graphs)

    def explain(self, method, **settings):
        return self.case.explain(self.index, method, **self.choice, **settings)

    def replacing(self, graph):
        """The data set, with this in place of the graph that is asked about."""
        return [graph if other is self.graph else other for other in self.graphs]

    def differs(self, got, expected, scale=1.0):
        """For each entry, whether they are further apart than the model's precision explains."""
        scale = max([scale, *expected.nan_to_num(0, 0, 0).abs().flatten().tolist()])
        return ~((got - expected).abs() <= self.tolerance * scale)

    @torch.no_grad()
    def agree(self, what, ours, oracle, scale=1.0):
        """Compares `ours()` with `oracle()`, wherever that has a value which rounding does not decide."""
        expected = oracle().double()
        defined = expected.isfinite()
        try:
            with torch.enable_grad():
                got = torch.as_tensor(ours(), dtype=torch.float64)
        except gg.GlassgraphError:
            if defined.all():
                raise
            raise Undefined("the model has no value") from None
        report = f"{what}\n  expected {expected.tolist()}\n  got      {got.tolist()}"
        if got.shape != expected.shape:
            raise Wrong(report)
        if defined.numel() and not defined.any():
            raise Undefined("the model has no value")
        off = self.differs(got, expected, scale) & defined
        if not off.any():
            return
        if (off & ~((got - expected).abs() <= 2 * self.spread(oracle, expected))).any():
            raise Wrong(report)
        raise Undefined("rounding decides the value")

    def spread(self, oracle, expected):
        """How far each entry of an oracle moves when the model's layers round differently."""
        with self.oracle.rounding(self.rounding):
            again = torch.stack([oracle() for _ in range(_DISTURBANCES)])
        return (again - expected).abs().nan_to_num(torch.inf).amax(0)

    @torch.no_grad()
    def node_scores(self, method, graph, row):
        """The oracle that is nearest to a method: masking for occlusion, and else the gradient."""
        if method == "occlusion":
            return self.oracle.masked_nodes(graph, row, self.direction)
        return self.oracle.gradient_x_input(graph, row, self.direction)["node"].sum(1)

    def is_at_a_tie(self, method):
        oracle = partial(self.node_scores, method, self.graph, self.row)
        expected = oracle()
        return bool(self.differs(expected + 2 * self.spread(oracle, expected), expected).any())
