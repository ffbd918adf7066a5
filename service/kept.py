"""What GraphMask and erasure search keep: whether it is enough, and the paths along which it arrives."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ..engine.field import Field
from ..explanation import Explanation
from .predictions import number

MOST_PATHS = 40

Tone = Literal["good", "warn", "bad"]


@dataclass(frozen=True)
class Path:
    nodes: tuple[int, ...]
    layers: tuple[int, ...]
    """The layer of each step, counting from 1."""


def is_gated(explanation: Explanation) -> bool:
    """Whether each message is either kept or dropped."""
    return "on_kept_path" in explanation.details


def kept_verdicts(explanation: Explanation) -> list[tuple[Tone, str]]:
    details = explanation.details
    outputs = f"(output {number(float(details['masked_output']))}, was {number(explanation.output)})"
    verdicts: list[tuple[Tone, str]] = [
        ("good", f"the masked model agrees {outputs}")
        if details["agrees"]
        else ("bad", f"the masked model disagrees {outputs}")
    ]
    if details.get("exact") is False:
        verdicts.append(("warn", "greedy search: fewer messages may do"))
    return verdicts


def kept_facts(explanation: Explanation) -> list[str]:
    assert explanation.layer_edge_scores is not None
    kept, facts = int(explanation.layer_edge_scores.sum()), []
    if not kept and explanation.details["agrees"]:
        facts.append("no message is needed for this prediction")
    if explanation.details.get("exact"):
        facts.append("exact search: no fewer will do")
    if "agreement" in (validation := explanation.details.get("validation", {})):
        facts.append(f"on held-out examples, {validation['agreement']:.0%} agree")
    return facts


def kept_paths(field: Field, explanation: Explanation) -> list[Path]:
    """Chains of kept messages, in the layers' order, that end in an explained node and extend no further."""
    entering: dict[int, set[tuple[int, int]]] = defaultdict(set)
    nodes, on_path = explanation.nodes.numpy(), explanation.details["on_kept_path"].numpy()
    # A layer may send its messages against the edges' direction.
    for layer, (edges, senders, receivers) in enumerate(field.directions):
        kept = on_path[layer, edges]
        for sender, receiver in zip(
            nodes[senders[kept]].tolist(), nodes[receivers[kept]].tolist(), strict=True
        ):
            entering[receiver].add((layer + 1, sender))
    paths: list[Path] = []
    growing = [Path((node,), ()) for node in explanation.focus]
    while growing and len(paths) < MOST_PATHS:
        path = growing.pop()
        earlier = [step for step in entering[path.nodes[0]] if not path.layers or step[0] < path.layers[0]]
        growing += [Path((sender, *path.nodes), (layer, *path.layers)) for layer, sender in sorted(earlier)]
        if path.layers and not earlier:
            paths.append(path)
    return paths
