"""A case with no code: one of PyG's ready-made networks, its weights and its data, described in TOML."""

import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import models
from torch_geometric.nn.models.basic_gnn import BasicGNN
from torch_geometric.utils import from_smiles, is_undirected, scatter, to_undirected

from ..bundle import Index
from ..case import Case
from ..engine.model import Forward, bind_forward
from ..errors import GlassgraphError, unknown
from ..graphs.catalog import FEATURIZERS
from ..graphs.contents import Contents
from ..graphs.file import File, quoted, some
from ..graphs.labels import Labels, given_splits, read_labels
from ..graphs.molecule_files import Featurizer, with_smiles
from ..graphs.readers import read
from ..graphs.table import Array, Table, folded
from ..graphs.targets import as_yes_or_no
from ..models.tasks import TaskName
from ..task import Task
from .checkpoints import load_weights
from .findings import log_findings
from .scripts import function_in

Words = list[str] | str | None
"""A list, or a text file with one on each line."""


class Description(BaseModel):
    """Paths start from the description's own folder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: TaskName
    model: dict[str, JsonValue]
    weights: str
    key: str | None = None
    return_type: Literal["raw", "probs", "log_probs"] | None = None
    roles: dict[str, str] | None = None
    pool: Literal["sum", "mean", "max"] | None = None
    data: str
    nodes: str | None = None
    target: str | list[str] | None = None
    features: list[str] | None = None
    edge_weight: str | None = None
    directed: bool | None = None
    featurizer: str | None = None
    name: str | None = None
    description: str | None = None
    class_names: Words = None
    feature_names: Words = None
    edge_feature_names: Words = None
    graph_feature_names: Words = None
    node_names: Words = None
    unit: str | None = None
    scale: float | list[float] = 1.0
    offset: float | list[float] = 0.0
    default_index: Index | None = None

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target or []


def read_description(path: Path) -> Description:
    file = File.at(path)
    with file.read_as("TOML", tomllib.TOMLDecodeError):
        content = tomllib.loads(file.text())
    for key in content.keys() - Description.model_fields:
        raise unknown(f"key in {file.name}:", key, Description.model_fields)
    # Everything after [model] belongs to it, which is easy to forget.
    if isinstance(content.get("model"), dict) and (
        strays := content["model"].keys() & Description.model_fields
    ):
        raise GlassgraphError(f"In {file.name}, move {some(sorted(strays))} above the line [model].")
    try:
        return Description.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise GlassgraphError(f"{file.name} is wrong at `{problem['loc'][0]}`: {problem['msg']}.") from None


def described_case(path: Path, device: str | torch.device | None = None) -> Case:
    told, folder = read_description(path), path.parent
    model = load_weights(_network(told, path), folder / told.weights, told.key)
    featurizer = _featurizer(told.featurizer, folder)
    contents = read(folder / told.data, told.nodes and folder / told.nodes, featurizer=featurizer)
    log_findings(contents)
    if contents.holds_molecules and featurizer is None:
        raise GlassgraphError(
            f'Say in {path.name} how the model\'s molecules were featurised: featurizer = "from_smiles" for '
            'PyG\'s own, or "my_file.py:my_function".'
        )
    task = Task.named(told.task)
    # A list of graphs may also be asked about its edges or links, if it holds their labels itself.
    if task.level != contents.level and (
        task.level in ("node", "graph") or (contents.level == "graph" and told.target)
    ):
        raise GlassgraphError(f"{contents.name} holds {contents.summary()}, which does not fit {told.task}.")
    words: dict[str, Any] = {
        role: _words(getattr(told, role), folder) or getattr(contents.graphs, role)
        for role in ("class_names", "feature_names", "edge_feature_names", "node_names")
    }
    data = contents.graphs.data
    if contents.edge_table is not None:
        data = _from_tables(told, contents, contents.edge_table, path)
        words["feature_names"] = words["feature_names"] or told.features
    graphs: list[Data] = data if isinstance(data, list) else [data]
    if told.targets and not task.picks_class and (len(told.targets) > 1 or task.has_probabilities):
        words["class_names"] = words["class_names"] or told.targets
    if task.level == "edge":
        if told.targets:
            if contents.edge_table is None:
                raise GlassgraphError(
                    f"{contents.name} has no table of edges for `target`. Save their labels as `edge_label`."
                )
            graphs[0].edge_label = _labels(told, contents.edge_table, told.targets, words["class_names"])
    elif told.targets or (contents.target and "y" not in graphs[0]):
        y = _labels(told, contents.table, told.targets or [str(contents.target)], words["class_names"])
        for graph, label in zip(graphs, y[:, None] if contents.level == "graph" else [y], strict=True):
            graph.y = label

    def fitted(graph: Data) -> Data:
        return _fitted(graph, isinstance(model, BasicGNN) and not told.model.get("edge_dim"))

    for graph in graphs:
        fitted(graph)
    rows = contents.edge_table if task.level == "edge" else contents.table
    splits = None if rows is None else given_splits(rows)
    return Case(
        model,
        data,
        told.task,
        forward=_forward(told, model, graphs[0], path),
        device=device,
        featurize=featurizer and (lambda smiles: fitted(with_smiles(featurizer, smiles))),
        graph_feature_names=_words(told.graph_feature_names, folder),
        name=told.name or path.stem,
        splits=splits and {name: rows.tolist() for name, rows in splits[1].items() if len(rows)},
        **told.model_dump(
            include={"description", "unit", "scale", "offset", "default_index", "return_type", "roles"},
            exclude_unset=True,
        ),
        **words,
    )


def _network(told: Description, path: Path) -> nn.Module:
    known = {
        name: kind
        for name, kind in vars(models).items()
        if inspect.isclass(kind) and issubclass(kind, nn.Module)
    }
    arguments = dict(told.model)
    name = arguments.pop("class", None)
    if not isinstance(name, str):
        raise GlassgraphError(
            f'Name the network in {path.name}: under [model], add class = "GCN" or another.'
        )
    if name not in known:
        raise unknown("PyG network", name, known)
    try:
        with torch.random.fork_rng(devices=[]):
            network: nn.Module = known[name](**arguments)
    except (TypeError, ValueError, AssertionError, RuntimeError, AttributeError, ImportError) as error:
        raise GlassgraphError(
            f"PyG cannot build the {name} of {path.name}: {error}. Correct [model]."
        ) from error
    return network


def _featurizer(name: str | None, folder: Path) -> Featurizer | None:
    if name is None:
        return None
    file, colon, function = name.rpartition(":")
    if colon:
        return function_in(folder / file, function)
    known: dict[str, Callable[[str], Any]] = {"from_smiles": from_smiles, **FEATURIZERS}
    if name not in known:
        raise unknown("featuriser", name, [*known, "my_file.py:my_function"])
    return known[name]


def _words(given: Words, folder: Path) -> list[str] | None:
    if isinstance(given, str):
        return [line.strip() for line in File.at(folder / given).text().strip().splitlines()]
    return given


def _from_tables(told: Description, contents: Contents, edges: Table, path: Path) -> Data:
    """The numbers exactly as the tables have them: the model was not trained on our rescaling."""
    if not told.features:
        raise GlassgraphError(
            f"Say in {path.name} which columns the model reads, in its order: features = [...]. "
            f"There are {some(map(quoted, contents.table.columns), 12) or 'none: give `nodes`'}."
        )
    x = torch.from_numpy(np.column_stack([_numbers(contents.table, name) for name in told.features]))
    given: Data = contents.graphs.data
    edge_index = given.edge_index
    weights = None if told.edge_weight is None else torch.from_numpy(_numbers(edges, told.edge_weight))
    directed = contents.directed if told.directed is None else told.directed
    if not directed and not is_undirected(edge_index):
        if directed is False and Task.named(told.task).level == "edge":
            raise GlassgraphError(
                f"An edge task predicts for the rows of {contents.name}, so no edge can be added. List both "
                "directions there."
            )
        if directed is None:
            raise GlassgraphError(
                f"{contents.name} lists edges one way. Say in {path.name} whether the model was trained on "
                "them so (directed = true) or on both directions (directed = false)."
            )
        edge_index, weights = to_undirected(edge_index, weights, len(x), reduce="mean")
    return Data(x=x, edge_index=edge_index, edge_weight=weights)


def _numbers(table: Table, name: str) -> Array:
    name = table.find(name)
    values = (table.numbers(name) or [np.full(len(table), np.nan)])[0]
    if len(gaps := np.flatnonzero(np.isnan(values))):
        raise GlassgraphError(
            f"{table.name}, {table.place(gaps[0])}: {quoted(name)} is not a number. Give the values that the "
            "model was trained on."
        )
    return values.astype(np.float32)


def _labels(told: Description, table: Table, columns: list[str], names: list[str] | None) -> torch.Tensor:
    task = Task.named(told.task)
    if names and sorted(map(folded, names)) == sorted(map(folded, columns)):
        columns = names  # These are in the order of the model's outputs.
    targets = [
        read_labels(table, column, "classification" if task.has_probabilities else "regression")
        for column in columns
    ]
    if task.picks_class:
        if len(targets) > 1:
            raise GlassgraphError(
                f"{task} predicts one column, and `target` has {len(targets)}. "
                f'For independent labels, give task = "{Task(task.level, "multilabel")}".'
            )
        return _classes(told, targets[0], names)
    if task.has_probabilities:
        targets = [as_yes_or_no(labels) for labels in targets]
    y = torch.from_numpy(np.column_stack([labels.values for labels in targets])).float()
    return y if task.has_probabilities else y.squeeze(1)


def _classes(told: Description, labels: Labels, class_names: list[str] | None) -> torch.Tensor:
    assert labels.class_names is not None
    values = torch.from_numpy(labels.values)
    positions = {folded(name): position for position, name in enumerate(class_names or [])}
    if not all(folded(name) in positions for name in labels.class_names):
        if not told.target:  # PyG numbers a TU data set's labels in their order.
            return values.nan_to_num(-1).long()
        if "0" not in labels.class_names or not all(name.isdecimal() for name in labels.class_names):
            raise GlassgraphError(
                f"{quoted(labels.column)} holds {some(map(quoted, labels.class_names))}. "
                "List them all in class_names, in the order of the model's outputs."
            )
        positions = {name: int(name) for name in labels.class_names}
    order = torch.tensor([*(positions[folded(name)] for name in labels.class_names), -1])
    return order[values.nan_to_num(-1).long()]


def _fitted(graph: Data, ignores_edges: bool) -> Data:
    """The ready-made networks take float32, and some refuse edge features that they were not built for."""
    if ignores_edges:
        graph.edge_attr = None
    for key in ("x", "edge_attr", "edge_weight"):
        if key in graph:
            graph[key] = graph[key].float()
    return graph


def _forward(told: Description, model: nn.Module, sample: Data, path: Path) -> Forward | None:
    """The network's rows, pooled for a graph, or multiplied for the two ends of an edge or a link."""
    level = Task.named(told.task).level
    if level == "graph" and told.pool is None and isinstance(model, BasicGNN):
        raise GlassgraphError(
            f"A {type(model).__name__} gives a row for each node. Say in {path.name} how they were pooled: "
            'pool = "sum", "mean" or "max".'
        )
    if level == "node" or (level == "graph" and told.pool is None):
        return None
    # A graph's `batch` appears only once it is in a batch.
    batch = {"batch": torch.zeros(sample.num_nodes, dtype=torch.long)} if level == "graph" else {}
    rows = bind_forward(model, Data(**sample.to_dict() | batch))

    def forward(network: nn.Module, graph: Data) -> torch.Tensor:
        states = rows(network, graph)
        if level == "graph":
            pooled: torch.Tensor = scatter(states, graph.batch, dim=0, reduce=told.pool)
            return pooled
        ends = graph.edge_index if level == "edge" else graph.edge_label_index
        products: torch.Tensor = states[ends[0]] * states[ends[1]]
        return products.sum(dim=-1)

    return forward
