"""The cases on which methods are scored: all but one come with the true causes."""

from dataclasses import replace

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from ..graphs.attribution import ATOM_ONLY_FEATURES, MUTAGENICITY_ELEMENTS
from ..graphs.catalog import DATA_SETS
from ..graphs.graph_set import GraphSet
from ..graphs.shapes import generate_shapes
from ..models.tasks import area_under_roc, predicted_classes, run
from ..models.training import Schedule
from .recipe import Recipe

_READABLE_ATOMS = 20


@torch.no_grad()
def _test_outputs(model: nn.Module, graphs: GraphSet) -> tuple[list[int], Batch, torch.Tensor]:
    positions = (graphs.splits or {})["test"]
    batch = Batch.from_data_list([graphs.data[position] for position in positions])
    return positions, batch, run(model, batch)


def _area_under_roc(model: nn.Module, graphs: GraphSet) -> dict[str, float]:
    _, batch, outputs = _test_outputs(model, graphs)
    return {"test_auroc": area_under_roc(outputs, batch.y)}


def _readable_molecule(model: nn.Module, graphs: GraphSet) -> int:
    """A test molecule of middling size that has a cause, where causes are known, and is classed rightly."""
    positions, batch, outputs = _test_outputs(model, graphs)
    right = (predicted_classes(outputs) == batch.y) | (graphs.class_names is None)
    fitting = [
        position
        for position, is_right in zip(positions, right, strict=True)
        if is_right and graphs.data[position].get("node_truth", graphs.data[position].y).any()
    ]
    return min(fitting, key=lambda position: abs(graphs.data[position].num_nodes - _READABLE_ATOMS))


@torch.no_grad()
def _roof(model: nn.Module, graphs: GraphSet) -> int:
    data: Data = graphs.data
    return int((data.test_mask & (data.y == 3) & (run(model, data).argmax(1) == 3)).nonzero()[0])


def _molecules(
    name: str, title: str, description: str, epochs: int, features: int = len(ATOM_ONLY_FEATURES)
) -> Recipe:
    return Recipe(
        name=name,
        title=title,
        description=description,
        task="graph_classification",
        graphs=DATA_SETS[name],
        data_set=name,
        architecture="pooled_gcn",
        arguments={"features": features, "outputs": 1},
        schedule=Schedule(epochs=epochs, patience=epochs, learning_rate=5e-3, anneal=True, weight_decay=1e-4),
        opening=_readable_molecule,
        further_metrics=_area_under_roc,
    )


SCORED_RECIPES = [
    _molecules("benzene", "Benzene rings", "A GCN tells whether a molecule has a benzene ring.", 25),
    _molecules(
        "logic8",
        "Chain and carbonyl (logic8)",
        "A GCN tells whether a molecule has both an unbranched chain and a carbonyl group.",
        30,
    ),
    replace(
        _molecules("crippen", "Crippen's log P", "A GCN learns a log P that is a known sum over atoms.", 200),
        task="graph_regression",
        further_metrics=None,
    ),
    _molecules(
        "mutagenicity",
        "Mutagenicity",
        "A GCN tells whether a molecule causes mutations, as NO2 and NH2 groups tend to.",
        50,
        len(MUTAGENICITY_ELEMENTS),
    ),
    _molecules(
        "bbbp", "Blood-brain barrier (BBBP)", "A GCN tells whether a molecule passes into the brain.", 60
    ),
    Recipe(
        name="ba-shapes",
        title="BA-Shapes (generated)",
        description="A GCN finds each node's place in a house of five nodes, from the graph's shape alone.",
        task="node_classification",
        graphs=generate_shapes,
        architecture="deep_gcn",
        arguments={"features": 1, "outputs": 4, "hidden": 32},
        schedule=Schedule(epochs=4000, patience=4000, learning_rate=0.01, anneal=True, weight_decay=0),
        opening=_roof,
    ),
]
