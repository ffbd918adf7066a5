"""Shapes that lie under a drawing, as SVG paths: a molecule's contours, and walks."""

import math
from itertools import groupby, pairwise
from typing import TypedDict

import contourpy
import numpy as np

from ..explanation import Explanation
from .drawing import Drawing
from .heat import Heat
from .scales import STEPS, step_of

BLUR = 17.0
"""The width of an atom's bump in pixels: about a third of a bond."""
GRID_STEP = 4.0
MOST_GRID_POINTS = 160
MOST_CONTOURED_ATOMS = 400
MOST_WALKS = 8


class Shape(TypedDict):
    path: str
    step: int
    width: float
    """Of the line; 0 for a filled shape."""


def contours(drawing: Drawing, heat: Heat) -> list[Shape]:
    """A smooth surface through the atoms' scores, so that the colour at an atom is the legend's."""
    scores = heat["nodes"]
    if not drawing["molecule"] or scores is None or len(drawing["nodes"]) > MOST_CONTOURED_ATOMS:
        return []
    atoms = np.array([(node["x"], node["y"]) for node in drawing["nodes"]]).T
    heights = np.copysign(scores["strengths"], [value or 0.0 for value in scores["values"]])

    def bumps(places: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-((places[:, None] - centres) ** 2) / (2 * BLUR**2)))

    # The ridge only matters where atoms are drawn on top of each other.
    overlaps = bumps(atoms[0], atoms[0]) * bumps(atoms[1], atoms[1]) + 1e-3 * np.eye(len(heights))
    weights = np.linalg.solve(overlaps, heights)
    xs, ys = (
        np.linspace(low, high, min(int((high - low) / GRID_STEP), MOST_GRID_POINTS))
        for low, high in zip(atoms.min(1) - 3 * BLUR, atoms.max(1) + 3 * BLUR, strict=True)
    )
    surface = (bumps(ys, atoms[1]) * weights) @ bumps(xs, atoms[0]).T
    count = STEPS // 2 if heat["signed"] else STEPS - 1
    shapes = []
    for sign in (1, -1) if heat["signed"] else (1,):
        tracer = contourpy.contour_generator(xs, ys, sign * surface, line_type="Separate")
        for level in range(1, count + 1):
            rings = [np.asarray(ring) for ring in tracer.lines((level - 0.5) / count)]
            path = "".join("M" + " ".join(map(str, ring.round(1).ravel().tolist())) + "Z" for ring in rings)
            if path:
                shapes.append(Shape(path=path, step=step_of(sign * level / count, heat["signed"]), width=0))
    return shapes


def walk_paths(drawing: Drawing, explanation: Explanation) -> list[Shape]:
    """The strongest walks that move and are drawn whole, each bowed a little more than the one before."""
    places = {node["id"]: complex(node["x"], node["y"]) for node in drawing["nodes"]}
    walks = [
        (stops, score)
        for walk, score in sorted(explanation.details.get("walks", ()), key=lambda walk: -abs(walk[1]))
        if len(stops := [node for node, _ in groupby(walk)]) > 1 and all(node in places for node in stops)
    ][:MOST_WALKS]
    shapes = []
    for rank, (stops, score) in enumerate(walks):
        bow, strength = (14 + 7 * (rank // 2)) * (-1) ** rank, math.sqrt(abs(score / walks[0][1]))
        path = f"M{_point(places[stops[0]])}"
        for start, stop in pairwise(places[node] for node in stops):
            along = (stop - start) / (abs(stop - start) or 1)
            path += f"Q{_point((start + stop) / 2 + 1j * along * bow)} {_point(stop)}"
        shapes.append(Shape(path=path, step=STEPS - 1 if score > 0 else 0, width=round(1 + 4 * strength, 1)))
    return shapes


def _point(place: complex) -> str:
    return f"{place.real:.1f} {place.imag:.1f}"
