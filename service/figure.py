"""A scene as an SVG figure with its legends, for a paper. Text stays text, and nothing is fetched."""

import textwrap
from xml.etree.ElementTree import Element, tostring

from .markup import add
from .painter import FAINT, INK, MARGIN, STAGE, WIDTH, Painter, colours_of, edge_scores_of
from .predictions import number
from .scales import KEPT_KEY
from .scene import Pane, Scene

HEAD, FOOT = 48, 100
MUTED = "#5a667a"
FONT = "Helvetica, Arial, sans-serif"


def to_svg(scene: Scene) -> str:
    return tostring(figure(scene), encoding="unicode")


def figure(scene: Scene) -> Element:
    count = len(scene.panes)
    columns = 2 if count == 4 or any(pane.slot.stage for pane in scene.panes) else min(count, 3)
    height = HEAD + STAGE + FOOT
    root = _canvas(columns * WIDTH, -(-count // columns) * height)
    add(root, "title", f"{scene.title}: {scene.detail}")
    add(root, "rect", width="100%", height="100%", fill="white")
    for at, pane in enumerate(scene.panes):
        group = add(root, "g", transform=f"translate({at % columns * WIDTH} {at // columns * height})")
        letter = f"({'abcdef'[at]}) " if count > 1 else ""
        title = f"{letter}{pane.title}{pane.changed and f' ({pane.changed})'}"
        add(group, "text", _short(title, 60), x=MARGIN, y=22, font_size=14, font_weight="bold")
        add(
            group,
            "text",
            _short(pane.caption or f"{scene.title} · {scene.detail}", 78),
            x=MARGIN,
            y=39,
            fill=MUTED,
        )
        Painter(scene, pane, add(group, "g", transform=f"translate(0 {HEAD})")).paint()
        _legend(add(group, "g", transform=f"translate({MARGIN} {HEAD + STAGE})"), scene, pane)
    return root


def thumbnail(scene: Scene) -> str:
    """The first pane alone, with no words."""
    root = _canvas(WIDTH, STAGE)
    Painter(scene, scene.panes[0], root).paint(labelled=False)
    return tostring(root, encoding="unicode")


def _canvas(width: int, height: int) -> Element:
    size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    style = {"font-family": FONT, "font-size": "11", "fill": INK, "role": "img"}
    return Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **style})


def _short(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _legend(group: Element, scene: Scene, pane: Pane) -> None:
    drawing, heat, colours, edges = (
        scene.drawings[pane.drawing],
        pane.heat,
        colours_of(pane),
        edge_scores_of(scene, pane),
    )
    if heat is None:
        return
    nouns = ("atoms", "bonds") if drawing["molecule"] else ("nodes", "edges")
    if heat["gated"]:
        for x, (words, step) in zip((0, 76, 230), KEPT_KEY.items(), strict=True):
            add(group, "rect", x=x, y=16, width=10, height=10, fill=colours[step] if step else FAINT)
            add(group, "text", words, x=x + 14, y=25, fill=MUTED)
    elif heat["nodes"] or edges:
        for step, colour in enumerate(colours):
            add(group, "rect", x=46 + 36 * step, y=16, width=35, height=8, fill=colour)
        for noun, scores, y in zip(nouns, (heat["nodes"], edges), (11, 37), strict=True):
            if scores:
                add(group, "text", noun, y=y, fill=MUTED)
                for at, tick in enumerate(scores["ticks"]):
                    add(group, "text", number(tick), x=63.5 + 72 * at, y=y, fill=MUTED, text_anchor="middle")
    top, hidden = scene.subject.view.top, drawing["hidden_nodes"]
    notes = [
        *(words for _, words in heat["verdicts"]),
        edges and edges["which"] and f"{nouns[1]}: {edges['which']}",
        top and f"only the top {top} are coloured",
        hidden and f"{hidden:,} nodes are hidden",
    ]
    words = f"{pane.meaning} " + "".join(f"{str(note)[0].upper()}{str(note)[1:]}. " for note in notes if note)
    for at, line in enumerate(textwrap.wrap(words, 84, max_lines=3, placeholder="…")):
        add(group, "text", line, y=56 + 14 * at, fill=MUTED)
