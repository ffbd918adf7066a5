"""Graphs together with the words that describe them."""

from dataclasses import dataclass
from typing import TypeAlias

from torch_geometric.data import Data, HeteroData

Graphs: TypeAlias = Data | HeteroData | list[Data]
Names: TypeAlias = list[str] | dict[str, list[str]]
"""A list, or for a heterogeneous graph one list per node type."""


@dataclass(frozen=True)
class GraphSet:
    data: Graphs
    class_names: list[str] | None = None
    feature_names: Names | None = None
    edge_feature_names: list[str] | None = None
    edge_type_names: list[str] | None = None
    """What the numbers in `edge_type` stand for."""
    node_names: Names | None = None
    unit: str | None = None
    splits: dict[str, list[int]] | None = None
    """Positions in a list of graphs, or in `edge_label_index`. Nodes are split by masks instead."""
    featurizer: str | None = None
    """The entry of `catalog.FEATURIZERS` that made these graphs from SMILES."""
