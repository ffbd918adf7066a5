"""Draws one pane's graph or molecule in SVG, as assets/elements.js does on the page."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from .drawing import Drawing
from .edits import Changes
from .heat import Scores
from .markup import add
from .scales import PALETTES, STEPS
from .scene import Pane, Scene

WIDTH, STAGE, MARGIN = 480, 360, 16
INK, FAINT, RIM = "#1d2433", "#c3cad6", "#8792a4"
EXPLAINED = "#bac8ff"
PARALLEL_GAP = 10
HALO: dict[str, Any] = {
    "stroke": "white",
    "stroke_width": 3,
    "stroke_linejoin": "round",
    "paint_order": "stroke",
}
LETTER_WIDTH = 6.0
MOST_LABELS = 12
_SIDES = [1j, -1j, 1, -1]


def colours_of(pane: Pane) -> list[str]:
    return PALETTES["light"]["signed" if pane.heat and pane.heat["signed"] else "unsigned"]


def edge_scores_of(scene: Scene, pane: Pane) -> Scores | None:
    view, heat = scene.subject.view, pane.heat
    if heat is None or (pane.contours and not (view.bonds or view.layer)):
        return None
    return (
        heat["layers"][view.layer - 1] if view.layer and view.layer <= len(heat["layers"]) else heat["edges"]
    )


@dataclass(frozen=True)
class _Shade:
    colour: str | None = None
    strength: float = 0.0
    faint: bool = True


class Painter:
    def __init__(self, scene: Scene, pane: Pane, parent: Element) -> None:
        self.pane, self.parent, self.top = pane, parent, scene.subject.view.top
        self.drawing: Drawing = scene.drawings[pane.drawing]
        self.changes = pane.slot.variant.changes if pane.slot.variant else Changes()
        molecule = self.drawing["molecule"]
        # Aligned molecules keep one size and place.
        framed = [d for d in scene.drawings if d is self.drawing or (molecule and d["molecule"])]
        xs, ys = zip(*((node["x"], node["y"]) for d in framed for node in d["nodes"]), strict=True)
        room = min(
            (WIDTH - 4 * MARGIN) / (max(xs) - min(xs) + 40), (STAGE - 2 * MARGIN) / (max(ys) - min(ys) + 40)
        )
        self.zoom = min(1.3, room)
        self.origin = (
            complex(WIDTH, STAGE) / 2 - complex(max(xs) + min(xs), max(ys) + min(ys)) / 2 * self.zoom
        )
        self.places = {
            n["id"]: self.origin + complex(n["x"], n["y"]) * self.zoom for n in self.drawing["nodes"]
        }
        self.scale = self.zoom if molecule else min(self.zoom, 1.0) ** 0.55
        self.nodes = self._shades(len(self.places), pane.heat["nodes"] if pane.heat else None)
        self.edge_scores = edge_scores_of(scene, pane)
        self.edges = self._shades(len(self.drawing["edges"]), self.edge_scores)
        self.lanes = _lanes(self.drawing)
        self.radii = {
            node["id"]: self.scale
            * (13.5 if molecule else 16 if node["focus"] else 9.5 + 4.5 * shade.strength)
            for node, shade in zip(self.drawing["nodes"], self.nodes, strict=True)
        }

    def _shades(self, count: int, scores: Scores | None) -> list[_Shade]:
        if scores is None or self.pane.heat is None:
            return [_Shade()] * count
        colours, neutral = colours_of(self.pane), STEPS // 2 if self.pane.heat["signed"] else 0
        leaders = sorted(range(count), key=lambda at: -abs(scores["values"][at] or 0))[: self.top]
        shades = [_Shade(None if step is None else colours[neutral]) for step in scores["steps"]]
        for at in leaders:
            if (step := scores["steps"][at]) is not None:
                shades[at] = _Shade(colours[step], scores["strengths"][at], step == neutral)
        return shades

    def paint(self, labelled: bool = True) -> None:
        shift = f"translate({self.origin.real:.1f} {self.origin.imag:.1f}) scale({self.zoom:.4f})"
        art, colours = add(self.parent, "g", transform=shift, fill_rule="evenodd"), colours_of(self.pane)
        for shape in () if self.top else self.pane.contours:
            add(
                art,
                "path",
                d=shape["path"],
                fill=colours[shape["step"]],
                stroke=INK,
                stroke_opacity=0.16,
                stroke_width=0.5,
            )
        for shape in self.pane.walks[: self.top]:
            width = shape["width"] / self.zoom
            add(
                art,
                "path",
                d=shape["path"],
                fill="none",
                stroke=colours[shape["step"]],
                stroke_width=width,
                opacity=0.8,
            )
        for at in sorted(range(len(self.edges)), key=lambda at: self.edges[at].strength):
            self._edge(at)
        self._nodes(labelled)
        if self.drawing["molecule"]:
            self._skeleton()
        elif labelled:
            self._labels()

    def _gone(self, a: int, b: int) -> bool:
        cut = self.changes.cut
        return (
            bool(self.changes.removed & {a, b})
            or (a, b) in cut
            or ((b, a) in cut and not self.drawing["directed"])
        )

    def _line(
        self, start: complex, stop: complex, colour: str, width: float, dashes: str | None = None
    ) -> None:
        ends = {"x1": start.real, "y1": start.imag, "x2": stop.real, "y2": stop.imag}
        add(
            self.parent,
            "line",
            None,
            **ends,
            stroke=colour,
            stroke_width=width,
            stroke_dasharray=dashes,
            stroke_linecap="round",
        )

    def _edge(self, at: int) -> None:
        edge, shade, molecule = self.drawing["edges"][at], self.edges[at], self.drawing["molecule"]
        a, b, gated = edge["source"], edge["target"], bool(self.pane.heat and self.pane.heat["gated"])
        if edge["added"] and not self.pane.slot.variant:
            return
        start, stop = self.places[a], self.places[b]
        along = (stop - start) / (abs(stop - start) or 1)
        aside = 1j * along * self.scale * PARALLEL_GAP * self.lanes[at]
        if edge["focus"] and a != b:
            self._line(start + aside, stop + aside, EXPLAINED, 13 * self.scale)
        if molecule and shade.faint and not edge["added"]:
            return
        colour = (INK if edge["added"] or edge["focus"] else FAINT) if shade.faint else str(shade.colour)
        band = 2 if edge["unbonded"] else 7
        width = self.scale * (
            1.3 if shade.faint else band if molecule else 1.6 + (1.5 if gated else 5) * shade.strength
        )
        dashes = "2 5" if self._gone(a, b) else "9 7" if edge["added"] else None
        if a == b:
            centre, radius = start - (1 + 1j) * 0.9 * self.radii[a], 0.8 * self.radii[a]
            style = {"fill": "none", "stroke": colour, "stroke_width": width, "stroke_dasharray": dashes}
            add(self.parent, "circle", None, cx=centre.real, cy=centre.imag, r=radius, **style)
            return
        parts = self.edge_scores["parts"] if self.edge_scores and gated else {}
        forward, backward = (name in parts and bool(parts[name][at]) for name in ("forward", "backward"))
        ends = []
        for node, way, pointed in ((a, -along, backward), (b, along, forward or self.drawing["directed"])):
            tip, size = self.places[node] + aside - way * self.radii[node], (5 + 1.3 * width) * pointed
            ends.append(tip - way * size)
            if pointed:
                self._polygon([tip, ends[-1] + 0.5j * way * size, ends[-1] - 0.5j * way * size], fill=colour)
        self._line(ends[0], ends[1], colour, width, dashes)

    def _polygon(self, corners: list[complex], **style: Any) -> Element:
        return add(
            self.parent, "polygon", points=" ".join(f"{p.real:.1f},{p.imag:.1f}" for p in corners), **style
        )

    def _nodes(self, labelled: bool) -> None:
        focus = [self.places[node["id"]] for node in self.drawing["nodes"] if node["focus"]]
        if len(focus) == 2 and not any(edge["focus"] for edge in self.drawing["edges"]):
            self._line(focus[0], focus[1], INK, 1.5, "5 5")
        for node, shade in zip(self.drawing["nodes"], self.nodes, strict=True):
            place, radius, gone = (
                self.places[node["id"]],
                self.radii[node["id"]],
                node["id"] in self.changes.removed,
            )
            style: dict[str, Any] = {
                "fill": shade.colour or "white",
                "stroke_dasharray": "3 3" if gone else None,
            }
            if gone or not self.drawing["molecule"]:
                style |= {
                    "stroke": INK if node["focus"] else RIM,
                    "stroke_width": 3 if node["focus"] else 0.8,
                }
            elif shade.faint or (self.pane.contours and not self.top):
                continue
            if node["type"]:
                mark = self._polygon(_corners(node["type"], place, radius), **style)
            else:
                mark = add(self.parent, "circle", cx=place.real, cy=place.imag, r=radius, **style)
            if labelled:
                add(mark, "title", node["title"])

    def _skeleton(self) -> None:
        for stroke in self.drawing["strokes"]:
            a, b, (x1, y1, x2, y2) = stroke["source"], stroke["target"], stroke["points"]
            start, stop = (
                self.places[a] + complex(x1, y1) * self.zoom,
                self.places[b] + complex(x2, y2) * self.zoom,
            )
            gone = self._gone(a, b)
            self._line(start, stop, RIM if gone else INK, 1.7 * self.zoom, "2 5" if gone else None)
        for node in self.drawing["nodes"]:
            if node["label"]:
                self._text(
                    node["label"], self.places[node["id"]], 15.0 * self.zoom, **HALO, stroke_opacity=0.6
                )

    def _text(self, text: str, centre: complex, size: float, **style: Any) -> None:
        add(
            self.parent,
            "text",
            text,
            x=centre.real,
            y=centre.imag + 0.36 * size,
            font_size=size,
            text_anchor="middle",
            **style,
        )

    def _labels(self) -> None:
        """The strongest nodes first, each on the first side where it covers no node and no other label."""
        taken = [(self.places[node], complex(radius, radius) * 0.8) for node, radius in self.radii.items()]
        ranks = {
            node["id"]: shade.strength for node, shade in zip(self.drawing["nodes"], self.nodes, strict=True)
        }
        if not (self.pane.heat and self.pane.heat["nodes"]):
            for edge, shade in zip(self.drawing["edges"], self.edges, strict=True):
                ranks |= {end: max(ranks[end], shade.strength) for end in (edge["source"], edge["target"])}
        for node in sorted(self.drawing["nodes"], key=lambda n: (not n["focus"], -ranks[n["id"]]))[
            :MOST_LABELS
        ]:
            half, gap = complex(len(node["label"]) * LETTER_WIDTH / 2, 6), self.radii[node["id"]] + 3
            offsets = [
                complex(side.real * (gap + half.real), side.imag * (gap + half.imag)) for side in _SIDES
            ]
            centres = [self.places[node["id"]] + offset for offset in offsets]
            free = [c for c in centres if _is_free(c, half, taken)] or centres[: node["focus"]]
            if free:
                taken.append((free[0], half))
                weight = "bold" if node["focus"] else None
                self._text(node["label"], free[0], 11.0, font_weight=weight, **HALO)


def _lanes(drawing: Drawing) -> list[float]:
    """How far each edge lies beside the line between its ends, where parallel ones are drawn apart."""
    lanes, together = [0.0] * len(drawing["edges"]), defaultdict(list)
    for at, edge in enumerate(drawing["edges"]):
        if edge["column"] is not None:
            together[frozenset((edge["source"], edge["target"]))].append(
                (at, edge["source"] < edge["target"])
            )
    for group in together.values():
        for lane, (at, forward) in enumerate(group):
            lanes[at] = (lane - (len(group) - 1) / 2) * (1 if forward else -1)
    return lanes


def _corners(kind: int, centre: complex, radius: float) -> list[complex]:
    """A square, a diamond, a triangle, a hexagon and a pentagon, as on the page."""
    sides, turn = [(4, 0.5), (4, 0), (3, 0), (6, 0.5), (5, 0)][(kind - 1) % 5]
    return [centre - 1.2j * radius * 1j ** (4 * (corner + turn) / sides) for corner in range(sides)]


def _is_free(centre: complex, half: complex, taken: list[tuple[complex, complex]]) -> bool:
    return half.real < centre.real < WIDTH - half.real and not any(
        abs((centre - other).real) < (half + size).real and abs((centre - other).imag) < (half + size).imag
        for other, size in taken
    )
