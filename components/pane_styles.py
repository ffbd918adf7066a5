"""How Cytoscape draws a pane. Colours come with each element, so that they can follow the theme."""

from typing import Any

from .widgets import FONT_FAMILY

_MANUAL = {"z-index-compare": "manual"}
STYLES: dict[str, dict[str, Any]] = {
    "core": {"active-bg-opacity": 0},
    "node": {
        "background-color": "data(colour)",
        "label": "data(label)",
        "color": "data(ink)",
        "font-family": FONT_FAMILY,
        "text-outline-color": "data(paper)",
        "overlay-opacity": 0,
    },
    "edge": {"curve-style": "straight", "overlay-opacity": 0},
    "node.network": {
        "shape": "data(shape)",
        "width": "data(size)",
        "height": "data(size)",
        "border-width": 1,
        "border-color": "data(rim)",
        "font-size": "data(font)",
        "text-halign": "data(halign)",
        "text-valign": "data(valign)",
        "text-margin-x": "data(gapX)",
        "text-margin-y": "data(gapY)",
        "text-outline-width": 2,
    },
    "node.focus": {"border-width": 4, "border-color": "data(ink)", "font-weight": "bold", "z-index": 2},
    "edge.network": {
        "line-color": "data(colour)",
        "source-arrow-color": "data(colour)",
        "target-arrow-color": "data(colour)",
        "width": "data(size)",
        "z-index": "data(size)",
    },
    "edge.curved": {"curve-style": "bezier", "target-arrow-shape": "triangle", "control-point-step-size": 24},
    "edge.network.forward": {"target-arrow-shape": "triangle"},
    "edge.network.backward": {"source-arrow-shape": "triangle"},
    # A molecule's heat lies under its line drawing: the atoms' contours, then a band for each bond.
    "edge.molecule": {
        "line-color": "data(colour)",
        "line-cap": "round",
        "width": 7,
        "underlay-color": "data(paper)",
        "underlay-opacity": 0.75,
        "underlay-padding": 4.5,
        "z-index": 0,
        **_MANUAL,
    },
    "edge.molecule.unbonded": {"width": 2, "underlay-opacity": 0},
    "edge.molecule.faint": {"line-opacity": 0, "underlay-opacity": 0},
    "node.molecule": {
        "width": 27,
        "height": 27,
        "font-size": 15,
        "text-outline-width": 1.5,
        "text-outline-opacity": 0.6,
        "text-valign": "center",
        "z-index": 1,
        **_MANUAL,
    },
    "node.molecule.bare": {"background-opacity": 0},
    "edge.stroke": {
        "line-color": "data(ink)",
        "line-cap": "round",
        "width": 1.7,
        "source-endpoint": "data(from)",
        "target-endpoint": "data(to)",
        "z-index": 2,
        "events": "no",
        **_MANUAL,
    },
    "edge.link": {
        "line-color": "data(ink)",
        "line-style": "dashed",
        "width": 2,
        "curve-style": "unbundled-bezier",
        "events": "no",
    },
    "edge.focus, edge.molecule.faint.focus": {
        "underlay-color": "data(accent)",
        "underlay-opacity": 0.35,
        "underlay-padding": 8,
    },
    "edge.network.faint.focus": {"line-color": "data(ink)", "target-arrow-color": "data(ink)"},
    "edge.added": {"line-style": "dashed", "line-dash-pattern": [10, 4]},
    "edge.added.faint": {"line-color": "data(ink)", "line-opacity": 1, "width": 2},
    "node.gone": {"border-style": "dashed", "border-width": 1.5, "border-color": "data(rim)", "opacity": 0.6},
    "edge.gone": {
        "line-style": "dashed",
        "line-dash-pattern": [3, 5],
        "line-color": "data(rim)",
        "width": 1.3,
    },
    "node.grouped": {
        "underlay-color": "data(accent)",
        "underlay-opacity": 0.35,
        "underlay-padding": 6,
        "underlay-shape": "ellipse",
    },
    ".dimmed": {"opacity": 0.2},
    "node.traced": {"border-width": 3, "border-color": "data(ink)"},
    "edge.network.traced": {
        "line-color": "data(ink)",
        "source-arrow-color": "data(ink)",
        "target-arrow-color": "data(ink)",
        "width": 5,
    },
}
STYLESHEET = [{"selector": selector, "style": style} for selector, style in STYLES.items()]
