"""One explanation's scores on the nodes and edges of a drawing."""

from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..explainers.method import find
from ..explanation import Explanation
from .drawing import Drawing, Ids, edge_ends, edge_keys
from .inputs import graph_share
from .kept import Tone, is_gated, kept_facts, kept_verdicts
from .predictions import number

Values = list[float | None]
"""In the drawing's order. None is for an item that the method did not score."""


class Scores(TypedDict):
    values: Values
    parts: dict[str, Values]
    """What else to say of each item, such as an edge's two directions."""
    which: str
    """Which messages these are, and how they were combined."""
    on_path: NotRequired[list[bool]]
    """For kept messages: whether a chain of kept ones leads on to the output."""
    limit: NotRequired[float]
    """This and those below are for `scales` to fill in."""
    ticks: NotRequired[list[float]]
    strengths: NotRequired[list[float]]
    steps: NotRequired[list[int | None]]


class Heat(TypedDict):
    nodes: Scores | None
    edges: Scores | None
    layers: list[Scores]
    """The edges again, for each layer."""
    signed: bool
    power: int
    """Colours follow this root of the score."""
    gated: bool
    """Whether each message is either kept or dropped."""
    verdicts: list[tuple[Tone, str]]
    facts: list[str]
    """What else the method reports about this explanation."""


def heat_of(explanation: Explanation, drawing: Drawing, *, head: int | None = None) -> Heat:
    """`head` counts from 1, and is ignored by a method that does not score it."""
    method, details = find(explanation.method), explanation.details
    nodes, edges, layers = None, None, []
    if explanation.node_scores is not None:
        places = _places(explanation.nodes.numpy(), np.array([node["id"] for node in drawing["nodes"]]))
        count = len(drawing["nodes"])
        extras = {"± over seeds": details.get("node_spread"), "own messages": explanation.self_scores}
        parts = {name: _sum(places, count, extra) for name, extra in extras.items() if extra is not None}
        nodes = Scores(values=_sum(places, count, explanation.node_scores), parts=parts, which="")
    if explanation.edge_scores is not None and drawing["edges"]:
        gather = _Edges(explanation, drawing, method.unit == "mask")
        edges = gather.scores(explanation.edge_scores, [], details.get("edge_spread"))
        by_layer = explanation.layer_edge_scores
        layers = [gather.scores(row, [f"layer {at}"]) for at, row in enumerate(_rows(by_layer), 1)]
        if is_gated(explanation):
            for scores, which in zip([edges, *layers], [slice(None), *range(len(layers))], strict=True):
                gather.add_gates(scores, explanation, which)
        # Heads of different layers have nothing to do with each other, so one layer is always meant.
        for at, heads in reversed(list(enumerate(_heads(explanation)))):
            if head is not None and head <= len(heads) and at < len(layers):
                edges = layers[at] = gather.scores(heads[head - 1], [f"layer {at + 1}", f"head {head}"])

    facts = _facts(explanation) + _hidden(explanation, drawing)
    if nodes is None and explanation.edge_scores is None:
        facts.append("scores features only: see Top features")
    negative = any(value and value < 0 for part in (nodes, edges) if part for value in part["values"])
    # One node often outweighs all its neighbours, so colours follow the root. A mask is evenly spread.
    power = 1 if method.unit == "mask" else 2
    return Heat(
        nodes=nodes,
        edges=edges,
        layers=layers,
        signed=method.signed or negative,
        power=power,
        gated=is_gated(explanation),
        verdicts=_verdicts(explanation),
        facts=facts,
    )


def head_count(explanation: Explanation) -> int:
    return max((len(heads) for heads in _heads(explanation)), default=0)


def _heads(explanation: Explanation) -> list[Tensor]:
    """Heads × edges, for each layer."""
    return list(explanation.details.get("head_scores", ()))


def _rows(table: Tensor | None) -> list[Tensor]:
    return [] if table is None else list(table)


def _places(items: Ids, drawn: Ids) -> Ids:
    """Each item's position among the `drawn` ones, which are sorted, or their number if it is not there."""
    places = np.searchsorted(drawn, items)
    return np.where(np.append(drawn, -1)[places] == items, places, len(drawn))


def _sum(places: Ids, count: int, scores: Tensor, averaged: bool = False) -> Values:
    members = np.bincount(places, minlength=count + 1)[:count]
    totals = np.bincount(places, scores.numpy(), count + 1)[:count]
    return _listed(totals / np.maximum(members, 1) if averaged else totals, members > 0)


def _listed(values: NDArray[Any], known: NDArray[np.bool_]) -> Values:
    return [value if there else None for value, there in zip(values.tolist(), known.tolist(), strict=True)]


class _Edges:
    """Gathers messages on drawn edges. An undirected edge is drawn once for its two directions."""

    def __init__(self, explanation: Explanation, drawing: Drawing, is_mask: bool) -> None:
        pairs = np.array([(edge["source"], edge["target"]) for edge in drawing["edges"]])
        ends = edge_ends(explanation, drawing["directed"])
        width = int(max(pairs.max(), ends.max(initial=0))) + 1
        apart = drawing["edges"][0]["column"] is not None
        drawn = edge_keys(
            pairs, np.array([edge["column"] for edge in drawing["edges"]]) if apart else None, width
        )
        own = edge_keys(ends, explanation.edges.numpy() if apart else None, width)
        self._count, self._places = len(pairs), _places(own, drawn)
        # A method that treats an edge's two directions as one gives each of them the whole edge's score.
        self._paired = bool(explanation.settings.get("paired"))
        self._apart = not (self._paired or drawing["directed"])
        self._forward, self._is_mask = explanation.edge_index[0].numpy() == ends[:, 0], is_mask

    def scores(self, messages: Tensor, which: list[str], spread: Tensor | None = None) -> Scores:
        count, places = self._count, self._places
        values, parts = _sum(places, count, messages, self._paired), {}
        if self._apart:
            for name, side in (("forward", self._forward), ("backward", ~self._forward)):
                parts[name] = _sum(np.where(side, places, count), count, messages)
            which = [*which, "the stronger direction" if self._is_mask else "both directions added"]
        if self._is_mask and not self._paired:
            values = self._largest(messages)
        if spread is not None:
            parts["± over seeds"] = _sum(places, count, spread, averaged=True)
        return Scores(values=values, parts=parts, which=", ".join(which))

    def add_gates(self, scores: Scores, explanation: Explanation, layers: slice | int) -> None:
        """A message that cannot reach the output was never a candidate, so it gets no score."""
        details, kept = explanation.details, explanation.layer_edge_scores
        assert kept is not None
        reach, kept, on_path = (
            torch.atleast_2d(t[layers]) for t in (explanation.reach, kept, details["on_kept_path"])
        )
        reaching = self._largest(reach.any(0).float())
        scores["values"] = [
            value if reaches else None for value, reaches in zip(scores["values"], reaching, strict=True)
        ]
        scores["on_path"] = [bool(value) for value in self._largest(on_path.any(0).float())]
        if "probabilities" in details:
            scores["parts"]["chance of being kept"] = self._largest(
                torch.atleast_2d(details["probabilities"][layers]).amax(0)
            )
        where = "all layers" if isinstance(layers, slice) else f"layer {layers + 1}"
        scores["which"] = f"{where}, {int(kept.sum()):,} of {int(reach.sum()):,} messages kept"

    def _largest(self, messages: Tensor) -> Values:
        largest = np.full(self._count + 1, -np.inf)
        np.maximum.at(largest, self._places, messages.numpy())
        return _listed(largest[:-1], np.isfinite(largest[:-1]))


def _hidden(explanation: Explanation, drawing: Drawing) -> list[str]:
    """How much of the scores' total size is not in the picture."""
    if not drawing["hidden_nodes"]:
        return []
    drawn = [node["id"] for node in drawing["nodes"]]
    if explanation.node_scores is not None:
        sizes, seen = explanation.node_scores.abs().numpy(), np.isin(explanation.nodes.numpy(), drawn)
    elif explanation.edge_scores is not None:
        sizes, seen = (
            explanation.edge_scores.abs().numpy(),
            np.asarray(np.isin(explanation.edge_index.numpy(), drawn).all(0)),
        )
    else:
        return []
    return [f"hidden nodes hold {sizes[~seen].sum() / (sizes.sum() or 1):.0%} of the relevance"]


def group_fact(explanation: Explanation, group: tuple[int, ...]) -> list[str]:
    if not group or explanation.node_scores is None:
        return []
    scores, inside = explanation.node_scores.numpy(), np.isin(explanation.nodes.numpy(), group)
    share = np.abs(scores[inside]).sum() / (np.abs(scores).sum() or 1)
    return [f"the chosen nodes add up to {number(float(scores[inside].sum()))} and hold {share:.0%}"]


def _verdicts(explanation: Explanation) -> list[tuple[Tone, str]]:
    """What a reader must know before believing the picture."""
    if is_gated(explanation):
        return kept_verdicts(explanation)
    absorbed, output, share = explanation.absorbed, explanation.output, graph_share(explanation)
    found: list[tuple[Tone, str]] = []
    if absorbed is not None and abs(absorbed) > abs(output) / 2 > 0:
        found.append(("warn", f"biases took {number(absorbed)} of the output of {number(output)}"))
    if share > 1 / 2:
        found.append(("warn", _graph_fact(share)))
    return found


def _graph_fact(share: float) -> str:
    return f"graph features, which are not drawn, hold {share:.0%} of the relevance"


def _facts(explanation: Explanation) -> list[str]:
    details, facts = explanation.details, kept_facts(explanation) if is_gated(explanation) else []
    if 0 < (share := graph_share(explanation)) <= 1 / 2:
        facts.append(_graph_fact(share))
    if "r2" in details:
        facts.append(f"R² of the fit {details['r2']:.2f}")
    if "completeness_error" in details:
        facts.append(f"completeness error {number(details['completeness_error'])}")
    for kind in ("node", "edge"):
        spread = details.get(f"{kind}_spread")
        if spread is not None and spread.numel():
            facts.append(f"{kind} spread over seeds ± {spread.mean():.2g}")
    if "subgraph_relevance" in details:
        facts.append(f"joint relevance of the subgraph {details['subgraph_relevance']:.3g}")
    if "walks" in details and details.get("exact") is False:
        facts.append("the top walks are approximate")
    if "removal" in explanation.settings:
        facts.append("items masked" if explanation.settings["removal"] == "mask" else "items deleted")
    return facts
