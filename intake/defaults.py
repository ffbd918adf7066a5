"""Trains a sound default model on what a file holds."""

import copy
import math
import warnings
from dataclasses import dataclass, replace

import torch
from pydantic import JsonValue
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import degree, remove_self_loops, to_torch_csr_tensor

from ..bundle import Bundle, Card, Index
from ..graphs.contents import Contents
from ..graphs.file import quoted, some
from ..graphs.graph_set import GraphSet
from ..graphs.table import Array
from ..models.architectures import Architecture
from ..models.training import Progress, Schedule, train
from .choices import MODEL_TITLES, Choices, Model
from .preparation import Prepared, prepare
from .quality import Quality, clearly_lower, measure, validation_losses

# A list of graphs gets about this many steps, whatever its length.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 6_000, 10, 150
_READABLE_DEGREE, _READABLE_NODES = 5, 20
_MANY_EDGES = 500_000


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    quality: Quality
    notes: list[str]
    """What was decided or left out on the way."""


def train_default(
    contents: Contents, choices: Choices, name: str, progress: Progress | None = None
) -> Trained:
    kind = choices.model or ("graph_network" if contents.level == "graph" else "gcn")
    options = prepare(contents, choices)
    trials: list[tuple[Array, nn.Module, Prepared]] = []

    def report(share: float) -> None:
        if progress is not None:
            progress((len(trials) + share) / len(options))

    for option in options:
        model = _fit(kind, option, _schedule(option.graphs, choices), report)
        trials.append((validation_losses(model, option.graphs, option.task), model, option))
    # The user's own columns make the more readable explanation, so they win unless they are clearly worse.
    _, model, prepared = trials[-1 if clearly_lower(trials[-1][0], trials[0][0]) else 0]
    graphs, task = prepared.graphs, prepared.task
    quality = measure(model, graphs, task)
    goal = some(map(quoted, prepared.targets)) or "links"
    card = Card(
        name=name,
        description=f"A {MODEL_TITLES[kind]} predicts {goal} in {contents.name}. {quality.sentence()}",
        task=task,
        architecture=_architecture(kind, prepared),
        default_index=_opening(graphs),
        metrics=quality.metrics(),
    )
    return Trained(Bundle(card, model, graphs), quality, prepared.notes)


def _fit(kind: Model, prepared: Prepared, schedule: Schedule, report: Progress) -> nn.Module:
    """Where the layer allows it, one graph's edges go in as a sparse matrix: no message is then stored."""
    build, graphs = _architecture(kind, prepared).build, prepared.graphs
    if isinstance(graphs.data, list) or kind not in ("gcn", "sage", "gin"):
        return train(build, graphs, prepared.task, schedule, report)

    def caching() -> nn.Module:
        network = build()
        for layer in network.modules():
            if isinstance(layer, GCNConv):
                layer.cached = True
        return network

    data: Data = copy.copy(graphs.data)
    # In a matrix, GCN's own self-loop would be added to the graph's, and not replace it.
    edges = remove_self_loops(data.edge_index)[0] if kind == "gcn" else data.edge_index
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")
        data.edge_index = to_torch_csr_tensor(edges.flip(0), size=data.num_nodes)
        trained = train(caching, replace(graphs, data=data), prepared.task, schedule, report)
    with torch.device("meta"):
        model = build().eval()
    model.load_state_dict(trained.state_dict(), assign=True)
    return model


def _architecture(kind: Model, prepared: Prepared) -> Architecture:
    graphs, level = prepared.graphs, prepared.task.level
    arguments: dict[str, JsonValue] = {
        "features": len(graphs.feature_names or []),
        "edge_features": len(graphs.edge_feature_names or []),
        "outputs": 1 if level == "link" else len(graphs.class_names or [None]),
    }
    if level == "graph" and kind == "graph_network":
        return Architecture(name=kind, arguments=arguments)
    if level == "graph":
        arguments |= {"layers": 3}
    else:
        data: Data = graphs.data
        arguments |= {"dropout": 0.3, "hidden": 32 if data.num_edges > _MANY_EDGES else 64}
    return Architecture(name=f"standard_{level}s", arguments={"layer": kind, **arguments})


def _schedule(graphs: GraphSet, choices: Choices) -> Schedule:
    if not isinstance(graphs.data, list):
        return Schedule(epochs=choices.epochs or 300, patience=30, learning_rate=5e-3, seed=choices.seed)
    examples = len((graphs.splits or {})["train"])
    batch_size = 32 if examples < 2_000 else 64 if examples < 20_000 else 128
    epochs = min(max(_STEPS // math.ceil(examples / batch_size), _FEWEST_EPOCHS), _MOST_EPOCHS)
    return Schedule(
        epochs=choices.epochs or epochs,
        patience=40,
        learning_rate=2e-3,
        anneal=True,
        weight_decay=1e-4,
        batch_size=batch_size,
        seed=choices.seed,
    )


def _opening(graphs: GraphSet) -> Index:
    """A held-out example whose picture is easy to read."""
    test = (graphs.splits or {}).get("test", [])
    if isinstance(graphs.data, list):
        return min(test, key=lambda position: abs(graphs.data[position].num_nodes - _READABLE_NODES))
    data: Data = graphs.data
    misfit = (degree(data.edge_index[1], data.num_nodes) - _READABLE_DEGREE).abs()
    if not test:
        return int(misfit.where(data.test_mask, torch.inf).argmin())
    pairs = data.edge_label_index[:, test][:, data.edge_label[test] == 1]
    source, destination = pairs[:, misfit[pairs].sum(dim=0).argmin()].tolist()
    return source, destination
