"""One explanation's scores on the nodes and edges of a drawing."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypedDict

from torch import Tensor

from ..explanation import Explanation
from .drawing import Drawing, edge_ends


class Scores(TypedDict):
    values: list[float | None]
    """In the drawing's order. None is for an item that the method did not score."""
    remarks: list[str]
    limit: float


class Heat(TypedDict):
    nodes: Scores | None
    edges: Scores | None
    signed: bool
    facts: list[str]
    """What else the method reports about this explanation, and how its scores are drawn."""


def heat_of(
    explanation: Explanation,
    drawing: Drawing,
    *,
    signed: bool,
    layer: int | None = None,
    head: int | None = None,
) -> Heat:
    """`layer` and `head` count from 1, and are ignored by a method that does not score them."""
    details = explanation.details
    messages, which = _messages(explanation, layer, head)
    nodes = edges = None
    # A method that treats an edge's two directions as one gives each of them the whole edge's score.
    paired = bool(explanation.settings.get("paired"))
    added = not (paired or drawing["directed"])
    if explanation.node_scores is not None:
        ids = explanation.nodes.tolist()
        drawn = [node["id"] for node in drawing["nodes"]]
        remarks = {
            "± {:.2g} over seeds": details.get("node_spread"),
            "own messages {:.3g}": explanation.self_scores,
        }
        nodes = _gather(ids, drawn, explanation.node_scores, remarks)
    if messages is not None and drawing["edges"]:
        ends = [tuple(pair) for pair in edge_ends(explanation, drawing["directed"]).tolist()]
        pairs = [(edge["source"], edge["target"]) for edge in drawing["edges"]]
        edges = _gather(
            ends, pairs, messages, {"± {:.2g} over seeds": details.get("edge_spread")}, averaged=paired
        )

    facts = _facts(explanation)
    if edges is not None and (which or added):
        facts.append("edges: " + ", ".join(which + (["both directions added"] if added else [])))
    if nodes is None and messages is None:
        facts.append("scores features only: see Top features")
    negative = any(value and value < 0 for part in (nodes, edges) if part for value in part["values"])
    return Heat(nodes=nodes, edges=edges, signed=signed or negative, facts=facts)


def layer_count(explanation: Explanation) -> int:
    return 0 if explanation.layer_edge_scores is None else len(explanation.layer_edge_scores)


def head_count(explanation: Explanation) -> int:
    return max((len(heads) for heads in _heads(explanation)), default=0)


def _heads(explanation: Explanation) -> list[Tensor]:
    """Heads × edges, for each layer."""
    return list(explanation.details.get("head_scores", ()))


def _messages(
    explanation: Explanation, layer: int | None, head: int | None
) -> tuple[Tensor | None, list[str]]:
    """The edge scores to draw, and the words that say which they are."""
    if layer is not None and layer > layer_count(explanation):
        layer = None
    if head is not None and head <= head_count(explanation):
        # Heads of different layers have nothing to do with each other, so one layer is always meant.
        by_layer = _heads(explanation)
        layer = layer or next(number for number, heads in enumerate(by_layer, 1) if len(heads) >= head)
        if head <= len(by_layer[layer - 1]):
            return by_layer[layer - 1][head - 1], [f"layer {layer}", f"head {head}"]
    if layer is not None and explanation.layer_edge_scores is not None:
        return explanation.layer_edge_scores[layer - 1], [f"layer {layer}"]
    return explanation.edge_scores, []


def _gather(
    items: Sequence[Hashable],
    drawn: Sequence[Hashable],
    scores: Tensor,
    remarks: dict[str, Tensor | None],
    averaged: bool = False,
) -> Scores:
    counts = Counter(items)

    def summed(per_item: Tensor) -> list[float | None]:
        totals: dict[Hashable, float] = defaultdict(float)
        for item, score in zip(items, per_item.tolist(), strict=True):
            totals[item] += score / counts[item] if averaged else score
        return [totals.get(item) for item in drawn]

    values = summed(scores)
    extras = {wording: summed(extra) for wording, extra in remarks.items() if extra is not None}
    return Scores(
        values=values,
        remarks=[
            " · ".join(wording.format(extra[at]) for wording, extra in extras.items() if extra[at])
            for at in range(len(drawn))
        ],
        limit=max((abs(value) for value in values if value is not None), default=0.0),
    )


def _facts(explanation: Explanation) -> list[str]:
    details, facts = explanation.details, []
    if "r2" in details:
        facts.append(f"R² of the fit {details['r2']:.2f}")
    if "completeness_error" in details:
        facts.append(f"completeness error {details['completeness_error']:.2g}")
    for kind in ("node", "edge"):
        spread = details.get(f"{kind}_spread")
        if spread is not None and spread.numel():
            facts.append(f"{kind} spread over seeds ± {spread.mean():.2g}")
    if "subgraph_relevance" in details:
        facts.append(f"joint relevance of the subgraph {details['subgraph_relevance']:.3g}")
    if details.get("exact") is False:
        facts.append("the top walks are approximate")
    if "removal" in explanation.settings:
        facts.append("items masked" if explanation.settings["removal"] == "mask" else "items deleted")
    return facts
