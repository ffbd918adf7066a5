"""Graphs that are already arrays: .npz files and saved PyG data."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.separate import separate

from ..errors import GlassgraphError
from .contents import Contents
from .file import ARCHIVE_FAULTS, File, check_size, some
from .graph_set import GraphSet
from .splits import SPLITS
from .table import Array, Table, table_of
from .torch_files import unpickle_safely

_NPZ_NAMES = {
    "edge_index": ("edge_index", "edges", "edge_list"),
    "adjacency": ("adj", "adj_matrix", "adjacency", "A", ""),
    "x": ("x", "X", "features", "node_features", "node_feat", "feat", "attr", "attr_matrix"),
    "y": ("y", "Y", "labels", "label", "node_labels", "node_label", "target"),
    "edge_attr": ("edge_attr", "edge_features", "edge_feat"),
    "edge_weight": ("edge_weight",),
    **{f"{split}_mask": (f"{split}_mask", f"{split}_masks") for split in SPLITS},
    "class_names": ("class_names",),
    "feature_names": ("feature_names", "attr_names"),
    "node_names": ("node_names",),
}
_MISFITS = (ValueError, TypeError, LookupError, RuntimeError, OverflowError, MemoryError)


def read_npz(file: File) -> Contents:
    file.archive()
    with file.read_as("a graph", *_MISFITS, *ARCHIVE_FAULTS):
        stored = np.load(io.BytesIO(file.content), allow_pickle=False)
        found = {role: _stored(file, stored, names) for role, names in _NPZ_NAMES.items()}
        arrays = {role: array for role, array in found.items() if array is not None}
        words = {
            role: np.char.strip(arrays.pop(role).astype(str)).tolist()
            for role in list(arrays)
            if role.endswith("names")
        }
        counts = [arrays[role].shape[0] for role in ("x", "adjacency", "y") if role in arrays]
        if "edge_index" in arrays:
            pairs = arrays["edge_index"]
            arrays["edge_index"] = pairs if len(pairs) == 2 else pairs.T
            arrays.pop("adjacency", None)
        elif "adjacency" in arrays:
            sources, destinations, weights = sparse.find(arrays.pop("adjacency"))
            arrays["edge_index"] = np.stack([sources, destinations])
            if (weights != 1).any():
                arrays["edge_weight"] = weights
        else:
            raise GlassgraphError(
                f"{file.name} has no edges among its arrays ({some(stored.files, 12)}). "
                "Save it with the names edge_index, x and y."
            )
        if sparse.issparse(arrays.get("x")):
            check_size(file.name, arrays["x"].shape[0] * arrays["x"].shape[1], "values")
            arrays["x"] = arrays["x"].astype(np.float32).toarray()
        if "y" in arrays and arrays["y"].dtype.kind in "US":
            classes, arrays["y"] = np.unique(arrays["y"].astype(str), return_inverse=True)
            words["class_names"] = classes.tolist()
        for role in [role for role in arrays if role.endswith("_mask")]:
            # Some benchmarks hold a row for each of several splits.
            arrays[role] = arrays[role].T if counts and len(arrays[role]) != counts[0] else arrays[role]
        data = Data(**{role: _tensor(role, array) for role, array in arrays.items()})
        data.num_nodes = counts[0] if counts else int(data.edge_index.max()) + 1
    return array_contents(file.name, GraphSet(data, **words))


def _stored(file: File, stored: Any, names: tuple[str, ...]) -> Any:
    """An array, or a sparse matrix that was saved as its parts."""
    for name in names:
        for prefix in (f"{name}_", f"{name}.", name):
            if f"{prefix}shape" not in stored:
                continue
            shape, values = tuple(stored[f"{prefix}shape"].tolist()), stored[f"{prefix}data"]
            check_size(file.name, max(shape), "nodes")
            if f"{prefix}row" in stored:
                return sparse.coo_array((values, (stored[f"{prefix}row"], stored[f"{prefix}col"])), shape)
            by_column = f"{prefix}format" in stored and stored[f"{prefix}format"].astype(str) == "csc"
            parts = (values, stored[f"{prefix}indices"], stored[f"{prefix}indptr"])
            matrix = (sparse.csc_array if by_column else sparse.csr_array)(parts, shape)
            matrix.check_format(full_check=True)
            return matrix
        if name in stored:
            try:
                return stored[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                if not name.endswith("names"):
                    raise GlassgraphError(
                        f"The array {name!r} in {file.name} is a pickle, which is never opened. "
                        "Save it as plain numbers or text."
                    ) from None
    return None


def _tensor(role: str, array: Array) -> torch.Tensor:
    if role == "edge_index" and (array % 1 != 0).any():
        raise ValueError("its edges are not whole numbers")
    whole = role == "edge_index" or (role == "y" and array.dtype.kind in "iub")
    kind = bool if role.endswith("_mask") else np.int64 if whole else np.float32
    return torch.from_numpy(np.ascontiguousarray(array, dtype=kind))


def read_saved(file: File) -> Contents:
    """A `Data`, a list of them, their dict, or the processed file of an `InMemoryDataset`."""
    content = unpickle_safely(file, "Save the data alone: torch.save(data, …), or a list of Data.")
    with file.read_as("PyG data", *_MISFITS, AttributeError):
        if isinstance(content, tuple) and len(content) in (2, 3) and isinstance(content[1], Mapping | None):
            whole, slices = _as_data(file, content[0]), content[1]
            content = whole
            if slices:
                count = len(next(iter(slices.values()))) - 1
                content = [separate(Data, whole, place, slices, decrement=False) for place in range(count)]
        data = [_as_data(file, item) for item in content] if isinstance(content, list | tuple) else [content]
        graphs = data if len(data) != 1 else _as_data(file, data[0])
    return array_contents(file.name, GraphSet(graphs))


def _as_data(file: File, content: Any) -> Data:
    if isinstance(content, Mapping) and "edge_index" in content:
        return Data.from_dict(dict(content))
    if isinstance(content, HeteroData):
        raise GlassgraphError(
            f"{file.name} is a heterogeneous graph. Open it with its model in a Python file."
        )
    if not isinstance(content, Data):
        raise GlassgraphError(
            f"{file.name} holds no graph. If it holds weights, give a TOML description or a Python file."
        )
    return content


def array_contents(name: str, graphs: GraphSet) -> Contents:
    """Checks the graphs, and lays out their labels and masks as a table."""
    listed = graphs.data if isinstance(graphs.data, list) else [graphs.data]
    check_size(name, len(listed), "graphs")
    if not listed:
        raise GlassgraphError(f"{name} holds no graph. Save a Data, or a list of them.")
    for position, graph in enumerate(listed):
        if fault := _fault(graph):
            place = f"Graph {position} of {name}" if len(listed) > 1 else name
            raise GlassgraphError(f"{place} {fault}. Correct it, and save it again.")
    check_size(name, sum(graph.num_nodes for graph in listed), "nodes")
    check_size(name, sum(graph.num_edges for graph in listed), "edges")
    first = listed[0]
    for role, count in (("node_names", first.num_nodes), ("feature_names", first.num_node_features)):
        if (names := getattr(graphs, role)) is not None and len(names) != count:
            raise GlassgraphError(f"{name} has {len(names):,} {role} where {count:,} are needed. Correct it.")
    if isinstance(graphs.data, list):
        try:
            Batch.from_data_list([Data(**g.to_dict()) for g in listed[:: max(len(listed) // 100, 1)]])
            labels = torch.stack([torch.as_tensor(g.y).flatten() for g in listed]) if "y" in first else None
        except (*_MISFITS, AttributeError):
            raise GlassgraphError(
                f"The graphs of {name} differ in their attributes, or are labelled by node. Give each the "
                "same attributes and one label, or open them with their model in a Python file."
            ) from None
        table = _label_table(name, len(listed), labels, {}, graphs.class_names, "graph")
    else:
        masks = {split: first[f"{split}_mask"] for split in SPLITS if f"{split}_mask" in first}
        table = _label_table(name, first.num_nodes, first.y, masks, graphs.class_names, "node")
    level: Any = table.row_word
    return Contents(name, level, graphs, table, target="y" if "y" in table.columns else None, directed=True)


def _fault(graph: Data) -> str | None:
    edges = graph.edge_index
    if (
        not isinstance(edges, torch.Tensor)
        or edges.dim() != 2
        or len(edges) != 2
        or edges.is_floating_point()
    ):
        return "has no edge_index of whole numbers in two rows"
    count = graph.num_nodes if "x" in graph or "num_nodes" in graph else None
    if count is None:
        graph.num_nodes = count = int(edges.max()) + 1 if edges.numel() else 0
    if edges.numel() and not 0 <= edges.min() <= edges.max() < count:
        return f"has {count:,} nodes, but its edges run from node {int(edges.min())} to {int(edges.max())}"
    sizes = {"x": count, "edge_attr": edges.size(1), **{f"{split}_mask": count for split in SPLITS}}
    for key, size in sizes.items():
        if key in graph and (not isinstance(graph[key], torch.Tensor) or graph[key].shape[:1] != (size,)):
            return f"has a {key} that is not a tensor of {size:,} rows"
    return None


def _label_table(
    name: str, count: int, labels: Any, masks: dict[str, torch.Tensor], classes: list[str] | None, word: str
) -> Table:
    columns: dict[str, Any] = {}
    if labels is not None:
        values = np.asarray(labels)
        if values.shape[:1] != (count,):
            raise GlassgraphError(
                f"{name} has {values.size:,} labels for {count:,} {word}s. Give one for each."
            )
        values = values.reshape(count, -1)
        check_size(name, values.shape[1], "columns")
        if values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) <= 1).all():
            values = np.where(values.any(axis=1), values.argmax(axis=1), -1)[:, None]
        if values.shape[1] > 1:
            columns = {
                f"y{column}": _label_cells(values[:, column], None) for column in range(values.shape[1])
            }
        else:
            columns = {"y": _label_cells(values[:, 0], classes)}
    if masks:
        columns["split"] = np.full(count, "", dtype=object)
        for split, mask in masks.items():
            columns["split"][mask.reshape(count, -1)[:, 0].bool().numpy()] = split
    table = table_of(name, count, columns, word)
    return Table(name, table.columns, table.rows - 1, word)


def _label_cells(values: Array, classes: list[str] | None) -> Array:
    """By PyG's custom, a class of -1 means none, unless it is one of two."""
    if values.dtype.kind != "i":
        return values
    distinct = np.unique(values)
    cells = values.astype(object)
    if classes is not None and distinct[-1] < len(classes):
        cells = np.array(classes, dtype=object)[values.clip(0)]
    if distinct[0] == -1 and 0 in distinct and len(distinct) > 2:
        cells[values == -1] = None
    return cells
