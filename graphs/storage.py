"""Graphs to safetensors bytes and back, with no pickle.

A store is one `Data`, or one node or edge type of a `HeteroData`. The tensors that share an attribute name
and a dtype are flattened into one column, so that many small graphs still make few tensors. The tensor
`layout` is JSON text that gives each store's attributes: a tensor's column and shape, or a plain value.
"""

import json
import math
from collections import defaultdict
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ..errors import GlassgraphError
from .graph_set import Graphs


def to_bytes(graphs: Graphs) -> bytes:
    if isinstance(graphs, HeteroData):
        kind, stores = "heterogeneous", [(store._key, store) for store in graphs.stores]
    elif isinstance(graphs, Data):
        kind, stores = "graph", [(None, graphs)]
    elif all(isinstance(graph, Data) for graph in graphs):
        kind, stores = "list", [(None, graph) for graph in graphs]
    else:
        raise GlassgraphError("A list of graphs can be stored only if each one is a `Data`.")

    columns: dict[str, list[Tensor]] = defaultdict(list)
    layout = [
        {
            "type": key,
            "attributes": {name: _entry(name, value, columns) for name, value in store.to_dict().items()},
        }
        for key, store in stores
    ]
    text = json.dumps({"kind": kind, "stores": layout}, separators=(",", ":")).encode()
    tensors = {"layout": torch.from_numpy(np.frombuffer(text, dtype=np.uint8).copy())}
    for column, pieces in columns.items():
        values = torch.cat(pieces)
        # Bags of words and one-hot codes are mostly zeros.
        if values.is_floating_point() and values.count_nonzero() < len(values) / 4:
            positions = values.nonzero().flatten()
            tensors[f"{column}/positions"] = positions
            tensors[f"{column}/length"] = torch.tensor(len(values))
            values = values[positions]
        tensors[column] = values
    return safetensors.torch.save(tensors)


def from_bytes(content: bytes) -> Graphs:
    tensors = safetensors.torch.load(content)
    layout = json.loads(tensors["layout"].numpy().tobytes())
    for column in [name.removesuffix("/positions") for name in tensors if name.endswith("/positions")]:
        dense = tensors[column].new_zeros(int(tensors[f"{column}/length"]))
        tensors[column] = dense.index_put_((tensors[f"{column}/positions"],), tensors[column])

    sizes: dict[str, list[int]] = defaultdict(list)
    for store in layout["stores"]:
        for entry in store["attributes"].values():
            if "column" in entry:
                sizes[entry["column"]].append(math.prod(entry["shape"]))
    # Copies: a view would drag the whole column along whenever one graph is copied.
    pieces = {
        column: iter(torch.ops.aten.split_with_sizes_copy(tensors.pop(column), sizes[column]))
        for column in sizes
    }

    def take(entry: dict[str, Any]) -> Any:
        return next(pieces[entry["column"]]).view(entry["shape"]) if "column" in entry else entry["value"]

    stores = [
        (store["type"], {name: take(entry) for name, entry in store["attributes"].items()})
        for store in layout["stores"]
    ]
    if layout["kind"] != "heterogeneous":
        graphs = [Data(**attributes) for _, attributes in stores]
        return graphs if layout["kind"] == "list" else graphs[0]
    graph = HeteroData()
    for key, attributes in stores:
        owner = graph if key is None else graph[tuple(key) if isinstance(key, list) else key]
        for name, value in attributes.items():
            owner[name] = value
    return graph


def _entry(name: str, value: object, columns: dict[str, list[Tensor]]) -> dict[str, Any]:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        column = f"{name}:{str(value.dtype).removeprefix('torch.')}"
        columns[column].append(value.detach().cpu().flatten())
        return {"column": column, "shape": list(value.shape)}
    try:
        json.dumps(value)
    except TypeError:
        raise GlassgraphError(
            f"The attribute {name!r} (a {type(value).__name__}) cannot be stored. "
            "Remove it, or make it a dense tensor, text, a number or a list of those."
        ) from None
    return {"value": value}
