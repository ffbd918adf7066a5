"""A data set in the TU format (Morris et al. 2020): DS_A.txt, DS_graph_indicator.txt and so on."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .array_files import array_contents
from .contents import Contents
from .file import File, check_size
from .graph_set import GraphSet
from .table import Array, table_of

EDGES = "_A.txt"
PARTS = [
    "A",
    "graph_indicator",
    *(f"{owner}_{kind}" for owner in ("graph", "node", "edge") for kind in ("labels", "attributes")),
]


def read_tu(files: list[File]) -> Contents:
    names = [file.name.removesuffix(EDGES) for file in files if file.name.endswith(EDGES)]
    if len(set(names)) > 1:
        raise GlassgraphError(f"There are several TU data sets here: {', '.join(names)}. Give one at a time.")
    name, by_name = names[0], {file.name: file for file in files}
    parts = {part: _matrix(by_name[key]) for part in PARTS if (key := f"{name}_{part}.txt") in by_name}
    if "graph_indicator" not in parts:
        raise GlassgraphError(f"{name}_graph_indicator.txt is missing. Give the data set's whole folder.")
    ids, owners = np.unique(parts["graph_indicator"][:, 0], return_inverse=True)
    pairs = parts["A"] - 1
    counts = {"graph": len(ids), "node": len(owners), "edge": len(pairs)}
    for owner, count in counts.items():
        check_size(name, count, f"{owner}s")
    for part, matrix in parts.items():
        if part.endswith(("labels", "attributes")) and len(matrix) != counts[owner := part.partition("_")[0]]:
            raise GlassgraphError(
                f"{name}_{part}.txt has {len(matrix):,} lines for {counts[owner]:,} {owner}s. Copy it again."
            )
    fits = pairs.shape[1] == 2 and pairs.dtype.kind == "i" and 0 <= pairs.min() <= pairs.max() < len(owners)
    if not fits or (owners[pairs[:, 0]] != owners[pairs[:, 1]]).any():
        raise GlassgraphError(
            f"Each line of {name}{EDGES} must hold two nodes of one graph, numbered from 1. Correct it."
        )

    node_order, node_counts = np.argsort(owners, kind="stable"), np.bincount(owners)
    edge_owners = owners[pairs[:, 0]]
    edge_order, edge_counts = (
        np.argsort(edge_owners, kind="stable"),
        np.bincount(edge_owners, minlength=len(ids)),
    )
    local = node_order.argsort() - (node_counts.cumsum() - node_counts)[owners]
    (x, feature_names), (edge_attr, edge_names) = (
        _features(name, parts, owner) for owner in ("node", "edge")
    )
    pieces = {
        "edge_index": [
            piece.T.copy() for piece in np.split(local[pairs[edge_order]], edge_counts.cumsum()[:-1])
        ]
    }
    for key, values, order, sizes in (
        ("x", x, node_order, node_counts),
        ("edge_attr", edge_attr, edge_order, edge_counts),
    ):
        if values is not None:
            pieces[key] = np.split(values[order], sizes.cumsum()[:-1])
    graphs = [
        Data(num_nodes=int(size), **{key: torch.from_numpy(each[place]) for key, each in pieces.items()})
        for place, size in enumerate(node_counts)
    ]

    columns = {"label": parts["graph_labels"][:, 0]} if "graph_labels" in parts else {}
    for column, cells in enumerate(parts["graph_attributes"].T if "graph_attributes" in parts else []):
        columns[f"attribute {column + 1}"] = cells
    contents = array_contents(
        name, GraphSet(graphs, feature_names=feature_names, edge_feature_names=edge_names)
    )
    table = table_of(name, len(graphs), dict(columns), "graph")
    return replace(contents, table=table, target="label" if "label" in columns else next(iter(columns), None))


def _matrix(file: File) -> Array:
    with file.read_as("numbers separated by commas", ValueError):
        matrix: Array = pd.read_csv(io.BytesIO(file.content), header=None, skipinitialspace=True).to_numpy()
        return matrix if matrix.dtype.kind == "i" else matrix.astype(float)


def _features(name: str, parts: dict[str, Array], owner: str) -> tuple[Array | None, list[str] | None]:
    """Attributes, then labels as one-hot codes, as PyG's `TUDataset` has them."""
    blocks, names = [], []
    if (attributes := parts.get(f"{owner}_attributes")) is not None:
        blocks.append(attributes)
        names += [f"attribute {column + 1}" for column in range(attributes.shape[1])]
    labels = parts.get(f"{owner}_labels", np.zeros((0, 0)))
    for column, values in enumerate(labels.T):
        if labels.dtype.kind != "i":
            raise GlassgraphError(f"{name}_{owner}_labels.txt must hold whole numbers. Correct it.")
        low, high = int(values.min()), int(values.max())
        check_size(name, len(names) + high - low + 1, "columns")
        check_size(name, len(values) * (len(names) + high - low + 1), "values")
        blocks.append(values[:, None] == np.arange(low, high + 1))
        title = "label" if labels.shape[1] == 1 else f"label {column + 1}"
        names += [f"{title} is {value}" for value in range(low, high + 1)]
    return (np.hstack(blocks, dtype=np.float32), names) if blocks else (None, None)
