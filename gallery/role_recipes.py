"""The semantic role labellers, with and without an LSTM."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from ..errors import GlassgraphError
from ..graphs import propositions
from ..graphs.conllu import PARTS_OF_SPEECH
from ..graphs.graph_set import GraphSet
from ..models.tasks import Part, run
from ..models.training import Schedule
from .recipe import Recipe

# "The pilot wanted to [repair] the engine": the pilot is two arcs from the predicate.
_OPENING = (2, 1)


def _corpus(training: Path | None = None) -> GraphSet:
    if (training := training or propositions.training_file()) is None:
        raise GlassgraphError(
            "This recipe needs en_ewt-up-train.conllu, from UP_English-EWT in Universal Propositions 1.0. "
            "Give it as the recipe's data, or put it in up-english-ewt/ under GLASSGRAPH_DATA."
        )
    return propositions.read_propositions(training)


@torch.no_grad()
def _argument_f1(model: nn.Module, graphs: GraphSet) -> dict[str, float]:
    """An argument is right if both its word and its role are. The rare roles, lumped together, never are."""
    metrics = {}
    for split in ("val", "test"):
        batches = Part(graphs, "node_classification", split).batches()
        pairs = [(run(model, batch).argmax(1), batch.y) for batch in batches]
        found, gold = (torch.cat(column) for column in zip(*pairs, strict=True))
        right = (found == gold) & (gold > 0) & (gold < len(propositions.ROLES) - 1)
        metrics[f"{split}_f1"] = 2 * int(right.sum()) / int((found > 0).sum() + (gold > 0).sum())
    return metrics


def _labeller(name: str, title: str, description: str, lstm: bool) -> Recipe:
    recipe = Recipe(
        name=name,
        title=title,
        description=description,
        task="node_classification",
        graphs=_corpus,
        data_set="propositions",
        architecture="role_labeller",
        arguments={
            "words": propositions.WORD_BUCKETS,
            "lemmas": propositions.LEMMA_BUCKETS,
            "tags": len(PARTS_OF_SPEECH),
            "types": len(propositions.ARC_TYPES),
            "roles": len(propositions.ROLES),
            "lstm": lstm,
        },
        schedule=Schedule(epochs=6, learning_rate=4e-3, anneal=True, weight_decay=1e-6, batch_size=64),
        opening=lambda model, graphs: _OPENING,
        further_metrics=_argument_f1,
        gates={"agreement": 0.96, "steps": 3600, "samples": 6000, "sparsity": 10},
    )
    return replace(recipe, on_file=lambda path: replace(recipe, graphs=partial(_corpus, path)))


ROLE_RECIPES = [
    _labeller(
        "srl",
        "Semantic roles",
        "Two gated GCN layers over a dependency tree say what role each word plays for a predicate.",
        lstm=False,
    ),
    _labeller(
        "srl-lstm",
        "Semantic roles, with an LSTM",
        "An LSTM and one gated GCN layer over a dependency tree say what role each word plays.",
        lstm=True,
    ),
]
