"""A recipe's model: inputs, steps, a readout and a head, behind one of the usual signatures."""

import inspect
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional

from .data import DESCRIPTORS, stored_dtype
from .layers import BUILDERS, LAYERS
from .pieces import EDGE_WIDTH, TYPES, WIDTH

_FIRST = ["x", "z", "pos", "edge_index", "adj", "adj_t"]


class Lookup(nn.Module):
    """Where one column of an integer feature turns into real numbers."""

    def __init__(self, attribute, column=0, width=None):
        super().__init__()
        self.attribute, self.column = attribute, column
        self.table = nn.Embedding(TYPES, width) if width else None

    def forward(self, codes, dtype):
        codes = codes if codes.dim() == 1 else codes[:, self.column]
        return self.table(codes) if self.table else functional.one_hot(codes, TYPES).to(dtype)


class Ending(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, z):
        return self.function(z)


class Network(nn.Module):
    def __init__(self, recipe, example):
        super().__init__()
        self.recipe, head = recipe, recipe.ending
        self.lookups, width = nn.ModuleDict(), 0
        for name in recipe.features["node"]:
            if example[name].is_floating_point():
                width += example[name][0].numel()
            else:
                size = None if recipe.node_input == "one_hot" else TYPES
                columns = range(example[name][0].numel())
                self.lookups[name] = nn.ModuleList(Lookup(name, column, size) for column in columns)
                width += TYPES
        self.bonds = Lookup("edge_attr", width=EDGE_WIDTH) if recipe.edge_input == "codes" else None
        self.embed = nn.Linear(width, WIDTH)
        self.describe = nn.Linear(DESCRIPTORS, WIDTH) if recipe.has("descriptors") else None
        *steps, self.readout = (piece.build() for piece in recipe.pieces)
        self.steps = nn.ModuleList(steps)
        columns = recipe.columns + head.spare_columns
        self.last = nn.ModuleList(nn.Linear(WIDTH, columns) for _ in range(head.members))
        self.ending = Ending(head.function)
        if recipe.structure == "held":
            self.register_buffer("edges", example.edge_index.clone())

    def run(self, inputs):
        with torch.autocast("cpu", torch.bfloat16, enabled=self.recipe.dtype == "autocast"):
            return self._predict(SimpleNamespace(**inputs))

    def _encode(self, g):
        recipe, dtype, parts = self.recipe, self.embed.weight.dtype, []
        for name in recipe.features["node"]:
            value = getattr(g, name)
            if name in self.lookups:
                parts.append(sum(lookup(value, dtype) for lookup in self.lookups[name]))
            else:
                if recipe.has("overwrites_input"):
                    value *= 2
                parts.append(value.view(len(value), -1))
        g.features = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        if recipe.features["edge"] and self.bonds:
            g.edge_attr = self.bonds(g.edge_attr, dtype)
        if "length" in recipe.features["edge"]:
            g.edge_attr = torch.cat([g.edge_attr, g.length.unsqueeze(1)], 1)
        if getattr(g, "batch", None) is None:
            g.batch = torch.zeros(len(g.features), dtype=torch.long)
        if recipe.structure in BUILDERS:
            g.edge_index = BUILDERS[recipe.structure](g)
        elif recipe.structure == "held":
            g.edge_index = self.edges
        return self.embed(g.features)

    def _predict(self, g):
        recipe, h = self.recipe, self._encode(g)
        described = self.describe and self.describe(g.descriptors.view(-1, DESCRIPTORS))
        if self.describe and recipe.level != "graph":
            h = h + described[g.batch]
        for name, step in zip(recipe.steps, self.steps, strict=True):
            h = h + step(h, g) if name in LAYERS and recipe.has("residual") else step(h, g)
        states = self.readout(h, g)
        if self.describe and recipe.level == "graph":
            states = states + described
        members = [last(states) for last in self.last]
        out = self.ending(torch.stack(members) if len(members) > 1 else members[0])
        out = out.squeeze(-1) if recipe.has("squeezed") else out
        return (out, h) if recipe.has("tuple") else out


def _parameters(recipe):
    """Each parameter of `forward`, and whether it is optional."""
    optional = {"h", "batch"} if recipe.call == "optional_batch" else {"h"}
    names = sorted(recipe.reads, key=lambda name: (name in optional, [*_FIRST, name].index(name), name))
    return {name: name in optional for name in names}


def _forward(recipe):
    parameters = _parameters(recipe)
    if recipe.call == "data":
        return lambda self, data: self.run({name: getattr(data, name, None) for name in parameters})
    if recipe.call == "forward":
        return lambda self, inputs: self.run(inputs)
    kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    signature = inspect.Signature(
        inspect.Parameter(name, kind, default=None if optional else required)
        for name, optional in ({"self": False} | parameters).items()
    )

    def forward(*positional, **named):
        bound = signature.bind(*positional, **named)
        bound.apply_defaults()
        return bound.arguments.pop("self").run(bound.arguments)

    forward.__signature__ = signature
    return forward


def call(model, data):
    """The model's prediction, as its author would ask for it."""
    recipe = model.recipe
    inputs = {name: getattr(data, name, None) for name in _parameters(recipe)}
    if recipe.call in ("data", "forward"):
        result = model(data if recipe.call == "data" else inputs)
    else:
        result = model(**inputs)
    return result[0] if recipe.has("tuple") else result


def forget(model):
    """Empties every cache, as in a model that was just built."""
    for module in model.modules():
        for name in [name for name in vars(module) if name == "cache" or name.startswith("_cached")]:
            setattr(module, name, None)


@torch.no_grad()
def build_model(recipe, example):
    """With weights like a trained model's: no bias is zero, and the last layer's outputs are of order 1."""
    model = type("Model", (Network,), {"forward": _forward(recipe)})(recipe, example).eval()
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point() and not nn.parameter.is_lazy(tensor):
            noise = torch.randn(tensor.shape)
            tensor += 0.2 * (noise.abs() if name.endswith("running_var") else noise)
    model.to(stored_dtype(recipe))
    seen = []
    with model.ending.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        call(model, example.clone())
    for parameter in model.last.parameters():
        parameter *= 2 / max(float(seen[0].abs().max()), 1)
    forget(model)
    return model
