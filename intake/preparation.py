"""From what a file holds to what a default model trains on: labels, splits, edges and features."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, index_to_mask

from ..errors import GlassgraphError
from ..graphs import features
from ..graphs.contents import Contents
from ..graphs.features import Features
from ..graphs.file import check_size, quoted, some
from ..graphs.graph_set import GraphSet
from ..graphs.labels import FEWEST_LABELS, Labels, given_splits, possible_targets
from ..graphs.molecules import skeleton
from ..graphs.splits import SPLITS, hold_out_links
from ..graphs.table import Array
from ..graphs.targets import read_targets
from ..task import Task
from .choices import Choices

FEWEST_LINKS = 20
_HELD_OUT = 0.15
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class Prepared:
    graphs: GraphSet
    task: Task
    targets: list[str]
    """The columns that are predicted. Links have none."""
    notes: list[str]


def prepare(contents: Contents, choices: Choices) -> list[Prepared]:
    """One way to describe the data, or two for the validation part to choose from."""
    table = contents.table.without(*map(contents.table.find, choices.ignore))
    given = given_splits(table)
    contents = replace(contents, table=table.without(given[0] if given else None))
    if not (names := _targets(contents, choices)):
        return _links(contents, choices)
    targets = read_targets(contents.table, names, cast(Any, choices.task))
    columns = [labels.column for labels in targets]
    for labels in targets:
        if len(labels.known) < FEWEST_LABELS:
            raise GlassgraphError(
                f"Only {len(labels.known)} rows have a {quoted(labels.column)}. "
                f"Label at least {FEWEST_LABELS}."
            )
    notes = [note for labels in targets for note in labels.notes]
    notes += [f"The split is that of {quoted(given[0])}."] if given else []
    splits = _splits(contents, targets, given[1] if given else {}, choices.seed)
    task, y, class_names = _labelled(contents, targets)
    words: dict[str, Any] = {"class_names": class_names, "unit": choices.unit}
    if contents.level == "graph":
        positions = {split: rows.tolist() for split, rows in splits.items()}
        graphs = replace(_graph_list(contents, y, notes), splits=positions, **words)
        return [Prepared(graphs, task, columns, notes)]
    data, edge_names = _edges(contents, choices, notes)
    data.update({f"{s}_mask": index_to_mask(torch.from_numpy(rows), len(y)) for s, rows in splits.items()})
    data.y = y
    graphs = GraphSet(data, edge_feature_names=edge_names, **words)
    return _descriptions(contents, Prepared(graphs, task, columns, notes), targets)


def _labelled(contents: Contents, targets: list[Labels]) -> tuple[Task, torch.Tensor, list[str] | None]:
    """The task, its `y`, and the names of its outputs. A gap is −1 among classes, and otherwise NaN."""
    y = torch.from_numpy(np.column_stack([labels.values for labels in targets]))
    are_values = targets[0].class_names is None
    if len(targets) > 1:
        task = Task(contents.level, "regression" if are_values else "multilabel")
        return task, y.float(), [labels.column for labels in targets]
    if are_values:
        return Task(contents.level, "regression"), y[:, 0].float(), None
    return Task(contents.level, "multiclass"), y[:, 0].nan_to_num(-1).long(), _class_names(targets[0])


def _targets(contents: Contents, choices: Choices) -> tuple[str, ...]:
    if choices.task == "links":
        if contents.level != "node" or choices.targets:
            raise GlassgraphError("Predicting links takes one graph and no target. Choose one or the other.")
        return ()
    if targets := choices.targets or (contents.target and (contents.target,)):
        return targets
    possible = [f"{quoted(name)} ({holds})" for name, holds in possible_targets(contents.table).items()]
    if possible:
        links = ", or predict links with --task links" if contents.level == "node" else ""
        raise GlassgraphError(
            f"Say what to predict with --target{links}. {contents.name} has {some(possible, 12)}."
        )
    if contents.level == "node" and choices.task is None:
        return ()
    molecules = (
        f"To open its molecules with a model that exists: glassgraph serve esol --data {contents.name}"
    )
    raise GlassgraphError(
        f"{contents.name} has no column to predict. {molecules if contents.graphs.featurizer else 'Add one.'}"
    )


def _class_names(labels: Labels) -> list[str] | None:
    """A class called "1" could be mistaken for the class at position 1."""
    names = labels.class_names
    if names is None or not any(name.lstrip("-").isdigit() for name in names):
        return names
    return [f"{labels.column} = {name}" for name in names]


def _strata(targets: list[Labels]) -> Array:
    """A number for each row, which sorts like rows together. The label with the rarest answer leads."""
    if targets[0].class_names is not None:
        targets = sorted(targets, key=lambda own: np.bincount(own.values[own.known].astype(int)).min())
    table = np.column_stack([np.nan_to_num(labels.values, nan=np.inf) for labels in targets])
    strata: Array = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    return strata


def _splits(
    contents: Contents, targets: list[Labels], given: dict[str, Array], seed: int
) -> dict[str, Array]:
    """70, 15 and 15 percent of each class, or of each range of values. Equal molecules stay together."""
    known = np.unique(np.concatenate([labels.known for labels in targets]))
    parts = {split: np.intersect1d(given.get(split, np.zeros(0, int)), known) for split in SPLITS}
    wanted = [split for split in ("test", "val") if not len(parts[split])]
    pool = parts["train"] if given else known
    groups = np.arange(len(pool))
    if wanted and contents.graphs.featurizer:
        groups = np.unique([skeleton(contents.graphs.data[row].smiles) for row in pool], return_inverse=True)[
            1
        ]
    values = _strata(targets)[pool[np.unique(groups, return_index=True)[1]]]
    chance = np.random.default_rng(seed)
    order = np.lexsort([chance.random(len(values)), values])
    # Equal steps through the sorted examples meet every class in proportion.
    held = int(len(order) * _HELD_OUT + 0.5) * len(wanted)
    steps = ((np.arange(held) + chance.random()) * len(order) / max(held, 1)).astype(int)
    parts["train"] = pool[~np.isin(groups, order[steps])]
    for offset, split in enumerate(wanted):
        parts[split] = pool[np.isin(groups, order[steps[offset :: len(wanted)]])]
    if not all(map(len, parts.values())):
        raise GlassgraphError(f"{contents.name} has too few different examples to hold some out. Add more.")
    for labels in targets:
        if np.isnan(labels.values[parts["train"]]).all():
            raise GlassgraphError(f"No training example has a {quoted(labels.column)}. Label some of them.")
    return parts


def _edges(contents: Contents, choices: Choices, notes: list[str]) -> tuple[Data, list[str] | None]:
    """The graph with each edge once, in both directions unless the user says otherwise."""
    given: Data = contents.graphs.data
    check_size(contents.name, given.num_edges, "edges to train on")
    edge_index, count = given.edge_index.long(), given.num_nodes
    described = _edge_features(contents, choices, notes)
    values = None if described is None else torch.from_numpy(described.values)
    edge_index, values = coalesce(edge_index, values, count, reduce="mean")
    if repeats := given.num_edges - edge_index.size(1):
        notes.append(f"{repeats:,} repeated edges were merged.")
    if not choices.directed:
        one_way = edge_index.size(1)
        both = torch.cat([edge_index, edge_index.flip(0)], dim=1)
        edge_index, values = coalesce(
            both, None if values is None else values.repeat(2, 1), count, reduce="mean"
        )
        if contents.directed is not False and edge_index.size(1) > one_way:
            notes.append("Each edge was taken in both directions.")
    return Data(
        edge_index=edge_index, edge_attr=values, num_nodes=count
    ), described.names if described else None


def _edge_features(contents: Contents, choices: Choices, notes: list[str]) -> Features | None:
    given: Data = contents.graphs.data
    if contents.edge_table is not None:
        described = features.from_table(contents.edge_table)
    else:
        values = given.get("edge_attr", given.get("edge_weight", torch.zeros(given.num_edges, 0)))
        described = _rescaled(values, None, "edge feature")
    if choices.model == "graph_network" and choices.task != "links":
        return described if described.names else _constant(given.num_edges)
    if described.names:
        notes.append("The edges' attributes were not used; the model graph_network reads them.")
    return None


def _constant(count: int) -> Features:
    return Features(np.ones((count, 1), np.float32), ["is an edge"])


def _rescaled(values: torch.Tensor, names: Any, word: str) -> Features:
    check_size("The data", values.numel(), "values")
    array = values.detach().to_dense().reshape(len(values), -1 if values.numel() else 0).float().numpy()
    return features.from_array(array, names or [f"{word} {column}" for column in range(array.shape[1])])


def _descriptions(contents: Contents, bare: Prepared, targets: list[Labels]) -> list[Prepared]:
    """The graph with its nodes' own features and, if those are few, with their place in the graph as well."""
    given: Data = contents.graphs.data
    data: Data = bare.graphs.data
    if given.x is not None:
        own = _rescaled(given.x, contents.graphs.feature_names, "feature")
    elif contents.edge_table is not None:
        own = features.from_table(contents.table, targets)
    else:  # The table of an array file holds only labels.
        own = Features(np.zeros((given.num_nodes, 0), np.float32), [])
    listed = [f"Features: {some(own.names, 8)}."] if own.names else []
    options = [(own, listed)] if own.names else []
    if len({name.partition(" is ")[0] for name in own.names}) < _FEW_COLUMNS:
        reason = (
            "That did clearly better on the validation part."
            if own.names
            else "They have no attribute to use."
        )
        placed = own + features.from_structure(data.edge_index.numpy(), given.num_nodes)
        options.append(
            (placed, [*listed, f"Nodes are described by their degree and position in the graph. {reason}"])
        )
    return [
        replace(
            bare,
            graphs=replace(
                bare.graphs,
                data=Data(
                    x=torch.from_numpy(described.values), **{k: v for k, v in data if k != "num_nodes"}
                ),
                feature_names=described.names,
                node_names=contents.graphs.node_names,
            ),
            notes=[*bare.notes, *own.notes, *notes],
        )
        for described, notes in options
    ]


def _links(contents: Contents, choices: Choices) -> list[Prepared]:
    notes = (
        [] if choices.task else [f"{contents.name} has no column to predict, so the model predicts links."]
    )
    if choices.directed:
        raise GlassgraphError("Links are predicted without direction. Leave out --directed.")
    data, _ = _edges(contents, replace(choices, task="links"), [])
    links, count = int((data.edge_index[0] < data.edge_index[1]).sum()), data.num_nodes
    if not FEWEST_LINKS <= links <= count * (count - 1) // 8:
        raise GlassgraphError(
            f"{contents.name} has {links:,} links among {count:,} nodes. To predict links, it needs at least "
            f"{FEWEST_LINKS}, and at most a quarter of all pairs linked. Give it a column to predict."
        )
    data, splits = hold_out_links(data)
    notes.append("A fifth of the links were held out, and are not in the graph.")
    graphs = GraphSet(data, class_names=["no link", "link"], splits=splits)
    if choices.model == "graph_network":
        flags = _constant(data.num_edges)
        data.edge_attr, graphs = (
            torch.from_numpy(flags.values),
            replace(graphs, edge_feature_names=flags.names),
        )
    # After the links have left, so that no feature gives one away.
    return _descriptions(contents, Prepared(graphs, Task("link", "binary"), [], notes), [])


def _graph_list(contents: Contents, y: torch.Tensor, notes: list[str]) -> GraphSet:
    given = contents.graphs
    if given.featurizer:
        return replace(
            given,
            data=[Data(**g.to_dict(), y=label) for g, label in zip(given.data, y[:, None], strict=True)],
        )
    sizes, edge_counts = [g.num_nodes for g in given.data], [g.num_edges for g in given.data]
    if "x" in given.data[0]:
        nodes = _rescaled(torch.cat([graph.x for graph in given.data]), given.feature_names, "feature")
    else:
        notes.append("The nodes have no features, so they are described by their degree.")
        codes = [features.degree_codes(graph.edge_index.numpy(), graph.num_nodes) for graph in given.data]
        nodes = Features(np.concatenate([code.values for code in codes]), codes[0].names)
    edges = _constant(sum(edge_counts))
    if "edge_attr" in given.data[0]:
        edges = _rescaled(
            torch.cat([g.edge_attr for g in given.data]), given.edge_feature_names, "edge feature"
        )
    pieces = torch.from_numpy(nodes.values).split(sizes), torch.from_numpy(edges.values).split(edge_counts)
    data = [
        Data(x=x, edge_index=graph.edge_index.long(), edge_attr=edge_attr, y=label)
        for graph, x, edge_attr, label in zip(given.data, *pieces, y[:, None], strict=True)
    ]
    return GraphSet(data, feature_names=nodes.names, edge_feature_names=edges.names)
