"""From scores to colour steps. Few steps paint faster than a smooth ramp, and are easier to match by eye."""

import math
from collections.abc import Sequence

from .drawing import Drawing
from .heat import Heat, Scores

# Blue against red, and a ramp of lightness: both survive every common form of colour blindness.
_RAMPS = {
    "light": {
        "signed": "#3276b5 #64a5d2 #a3cbe4 #d4e6f2 #f3f3f1 #fbdfcd #f6b493 #e77f62 #cf4038",
        "unsigned": "#f3f3f1 #fdf0cd #fde3a4 #fdd07a #fcb754 #f69b38 #ea7e26 #d9621a #c2490f",
    },
    "dark": {
        "signed": "#5cb3f5 #3f88c2 #336491 #2c4562 #2e3442 #5a3a3c #8f473e #c65a45 #fa7556",
        "unsigned": "#2e3442 #47403a #634d33 #805b2c #9e6a26 #bc7a21 #d98c22 #f0a233 #ffbd59",
    },
}
PALETTES = {theme: {kind: ramp.split() for kind, ramp in ramps.items()} for theme, ramps in _RAMPS.items()}
STEPS = 9
STRANDED = 3 / 8
"""The strength of a kept message that no kept path carries on to the output."""
KEPT_KEY = {"dropped": 0, "kept, but leads nowhere": 3, "kept, on a path to the output": 8}
"""The legend of a gated heat map: each meaning's step."""


def node_scores(heat: Heat) -> list[Scores]:
    return [heat["nodes"]] if heat["nodes"] else []


def edge_scores(heat: Heat) -> list[Scores]:
    return [heat["edges"], *heat["layers"]] if heat["edges"] else []


def put_on_one_scale(heats: Sequence[Heat]) -> None:
    """Nodes have one scale and edges another. All layers share a third, so that they can be compared."""
    signed = any(heat["signed"] for heat in heats)
    kinds = [
        [scores for heat in heats for scores in node_scores(heat)],
        [scores for heat in heats for scores in edge_scores(heat)[:1]],
        [scores for heat in heats for scores in heat["layers"] if scores is not heat["edges"]],
    ]
    for heat in heats:
        heat["signed"] = signed
    for kind in kinds:
        limit = max((_largest(scores) for scores in kind), default=0.0)
        for scores in kind:
            _shade(scores, limit, signed, heats[0]["power"])


def _largest(scores: Scores) -> float:
    return max((abs(value) for value in scores["values"] if value is not None), default=0.0)


def _shade(scores: Scores, limit: float, signed: bool, power: int) -> None:
    values = scores["values"]
    strengths = [(abs(value) / limit) ** (1 / power) if value else 0.0 for value in values]
    if "on_path" in scores:
        strengths = [
            1.0 if leads else STRANDED * (value or 0)
            for value, leads in zip(values, scores["on_path"], strict=True)
        ]
    scores["limit"], scores["strengths"] = limit, [round(strength, 3) for strength in strengths]
    scores["ticks"] = _ticks(limit, signed, power)
    scores["steps"] = [
        None if value is None else step_of(math.copysign(strength, value), signed)
        for value, strength in zip(values, strengths, strict=True)
    ]


def step_of(strength: float, signed: bool) -> int:
    half = STEPS // 2
    return half + round(half * strength) if signed else round((STEPS - 1) * strength)


def _ticks(limit: float, signed: bool, power: int) -> list[float]:
    """The score in the middle of every other step."""
    places = [-1, -0.5, 0, 0.5, 1] if signed else [0, 0.25, 0.5, 0.75, 1]
    return [math.copysign(abs(place) ** power, place) * limit for place in places]


def difference(heat: Heat, drawing: Drawing, base: Heat, base_drawing: Drawing, relative: bool) -> Heat:
    """`heat` less `base`, on twin nodes and edges. `relative` first divides each by its largest score."""
    twins = {node["id"]: node["twin"] for node in drawing["nodes"]}
    base_twins = {node["id"]: node["twin"] for node in base_drawing["nodes"]}

    def edge_keys(of: Drawing, names: dict[int, str]) -> list[object]:
        kind = tuple if of["directed"] else frozenset
        return [
            (kind((names[edge["source"]], names[edge["target"]])), edge["column"]) for edge in of["edges"]
        ]

    def less(own: Scores, other: Scores, keys: Sequence[object], other_keys: Sequence[object]) -> Scores:
        mine, theirs = ((_largest(side) or 1.0) if relative else 1.0 for side in (own, other))
        by_key = dict(zip(other_keys, other["values"], strict=True))
        before = [by_key.get(key) for key in keys]
        values = [
            None if a is None and b is None else (a or 0.0) / mine - (b or 0.0) / theirs
            for a, b in zip(own["values"], before, strict=True)
        ]
        return Scores(values=values, parts={"here": own["values"], "there": before}, which=own["which"])

    keys = edge_keys(drawing, twins), edge_keys(base_drawing, base_twins)
    names = list(twins.values()), list(base_twins.values())
    nodes = [less(a, b, *names) for a, b in zip(node_scores(heat), node_scores(base), strict=False)]
    edges = [less(a, b, *keys) for a, b in zip(edge_scores(heat), edge_scores(base), strict=False)]
    return Heat(
        nodes=nodes[0] if nodes else None,
        edges=edges[0] if edges else None,
        layers=edges[1:],
        signed=True,
        power=2,
        gated=False,
        verdicts=heat["verdicts"],
        facts=heat["facts"] if nodes or edges else ["the two panes score nothing in common"],
    )
