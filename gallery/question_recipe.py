"""The question-answering case."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from ..graphs import mentions
from ..graphs.graph_set import GraphSet
from ..graphs.questions import question_set, read_questions, read_wikihop_file
from ..graphs.splits import SPLITS, consecutive
from ..models.tasks import run
from ..models.training import Schedule
from .recipe import Recipe

_GENERATED = 5_000
_REAL_REPEATS = 2
_READABLE_MENTIONS = 20
_OWN_RECORDS_SHOWN = 20


def _both_kinds() -> GraphSet:
    """Real questions join the training part only. Each kind is scored on its own."""
    graphs = read_questions(_GENERATED, real=True)
    splits = graphs.splits or {}
    return replace(graphs, splits=splits | {"train": splits["train"] + _REAL_REPEATS * splits["2wiki-train"]})


def _most_mentioned(graph: Data) -> Tensor:
    counts: Tensor = graph.candidate[graph.candidate >= 0].bincount()
    return counts


def _accuracy(scores: Callable[[Data], Tensor], graphs: GraphSet, split: str) -> float:
    """A tie earns its share."""
    positions, earned = (graphs.splits or {})[split], 0.0
    for graph in map(graphs.data.__getitem__, positions):
        row = scores(graph).flatten()
        best = (row == row.max()).nonzero().flatten()
        earned += (best == graph.y).double().mean().item()
    return earned / len(positions)


@torch.no_grad()
def _beside_baselines(model: nn.Module, graphs: GraphSet) -> dict[str, float]:
    answerers: dict[str, Callable[[Data], Tensor]] = {
        "accuracy": partial(run, model),
        "without_edges": lambda graph: run(model, graph.edge_subgraph(graph.edge_type < 0)),
        "most_mentioned": _most_mentioned,
        "chance": lambda graph: torch.zeros(len(graph.class_names)),
    }
    return {
        f"{split}_{name}": _accuracy(scores, graphs, split)
        for split in ("2wiki-val", "2wiki-test", "test")
        if split in (graphs.splits or {})
        for name, scores in answerers.items()
    }


@torch.no_grad()
def _readable_question(model: nn.Module, graphs: GraphSet) -> int:
    def misfit(position: int) -> tuple[bool, int]:
        graph = graphs.data[position]
        return bool(run(model, graph).argmax() != graph.y), abs(graph.num_nodes - _READABLE_MENTIONS)

    return min((graphs.splits or {})["test"], key=misfit)


def _some_records(graphs: GraphSet) -> GraphSet:
    parts = [(graphs.splits or {})[split][:_OWN_RECORDS_SHOWN] for split in SPLITS]
    kept = [graphs.data[position] for part in parts for position in part]
    return question_set(kept, consecutive(*map(len, parts)))


def _on_wikihop(path: Path) -> Recipe:
    read = cache(partial(read_wikihop_file, path))
    return replace(
        QA,
        description=f"An Entity-GCN answers the questions of {path.name}.",
        graphs=lambda: read()[0],
        data_set=None,
        shown=_some_records,
        schedule=replace(QA.schedule, batch_size=8),
        further_metrics=lambda model, graphs: _beside_baselines(model, graphs) | {"left_out": read()[1]},
    )


QA = Recipe(
    name="qa",
    title="Questions over several documents",
    description="An Entity-GCN answers a question by following mentions from one document to the next.",
    task="graph_classification",
    graphs=_both_kinds,
    data_set="questions",
    architecture="entity_gcn",
    arguments={
        "words": mentions.BUCKETS,
        "context": len(mentions.MENTION_FEATURES) - 1 - mentions.QUESTION_WORDS,
        "types": len(mentions.LINK_TYPES),
        "candidates": len(mentions.CANDIDATES),
    },
    schedule=Schedule(epochs=12, learning_rate=5e-3, anneal=True, weight_decay=1e-5, batch_size=16),
    opening=_readable_question,
    further_metrics=_beside_baselines,
    gates={"agreement": 0.96, "steps": 1200},
    on_file=_on_wikihop,
)
