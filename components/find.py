"""The Find page: a table, a confusion matrix and maps of a whole case, with one selection between them."""

from functools import partial
from typing import Any

import dash_mantine_components as dmc
import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update, set_props

from ..case import Case
from ..service.cache import cache_key
from ..service.catalogue import Catalogue, catalogue_of
from ..service.indices import format_index, name_of, parse_class
from ..service.jobs import Report, Task, message_for
from ..service.maps import SIDE, Map, lay_out, parity_map
from ..service.predictions import answer_names, written
from ..service.scales import PALETTES, STEPS
from ..service.selection import Filters, common_classes, select
from ..service.service import Service
from .find_table import CLASS_COLOURS, explained, matrix, noun, refine, summary, table
from .job_panel import JobPanel, Started
from .navigation import shown
from .sent import Shown
from .widgets import card, note, refusal, small_select

LAYOUTS = JobPanel("find-layouts")
MAPS = {"parity": "Predicted against true", "graph": "The whole graph", "embedding": "The model's embedding"}
OUTCOMES = {"wrong": "Wrong", "right": "Right", "unlabelled": "Unlabelled"}
CONTROLS = ["search", "contains", "split", "outcome"]
OTHER_COLOUR = "#9aa3b2"


def layout() -> list[Any]:
    def text(name: str, label: str, width: int) -> Any:
        words: dict[str, Any] = {"aria-label": label, "placeholder": label}
        return dmc.TextInput(
            id=f"find-{name}", size="xs", w=width, value="", debounce=300, spellCheck=False, **words
        )

    clearable = {"clearable": True, "clearButtonProps": {"aria-label": "Clear"}}
    filters = [
        small_select("find-target", "Label or output", 190, display="none"),
        text("search", "Search by name or number", 210),
        text("contains", "Substructure (SMILES or SMARTS)", 230),
        small_select("find-split", "Split", 120, placeholder="Any split", **clearable),
        small_select("find-outcome", "Outcome", 140, placeholder="Any outcome", **clearable),
        html.Div(id="find-chips", className="row"),
        html.P(id="find-count", className="muted", role="status"),
    ]
    maps = [
        card(
            title,
            html.Div(className="map"),
            id=f"map-{name}",
            hidden=True,
            tools=html.Span(className="muted clip map-note"),
        )
        for name, title in MAPS.items()
    ]
    key = [
        html.Div(id="find-key", className="swatches"),
        note("Click a point to explain it. Drag a loop to choose several. Scroll to zoom."),
    ]
    side = [
        card(
            "Confusion matrix",
            html.Div(id="find-matrix", className="stack"),
            id="find-matrix-card",
            hidden=True,
        ),
        *maps,
        html.Div([LAYOUTS.layout(), *key], className="stack tight find-key"),
    ]
    rows = html.Section(
        html.Div(note("Reading the predictions…"), id="find-table", className="stack"), className="card"
    )
    return [
        html.H2("Find", className="unseen"),
        html.Div(filters, className="toolbar"),
        html.Div([rows, html.Div(side, className="find-side")], className="find"),
        *(dcc.Store(id=f"find-{name}") for name in ("case", "column", "points", "chosen")),
    ]


def connect(app: Dash, service: Service) -> None:
    def browser(name: str, *dependencies: Any) -> None:
        app.clientside_callback(ClientsideFunction("glassgraph", name), *dependencies)

    browser("filter", *(Input(f"find-{name}", "value") for name in CONTROLS))
    browser("arrive", shown("find"), State("find-case", "data"), State("find-column", "data"))
    browser("drawMaps", Input("find-points", "data"), Input("find-chosen", "data"))

    def maps_of(case: Case, target: int | None, report: Report = lambda _: None) -> dict[str, Map]:
        key, catalogue = cache_key(case.fingerprint, "maps", task=case.task), catalogue_of(case).about(target)
        maps = service.results.cache.fetch(key, partial(lay_out, case, report))
        measured = not case.task.has_probabilities and not np.isnan(catalogue.label).all()
        return maps | ({"parity": parity_map(catalogue)[0]} if measured else {})

    @app.callback(
        Output("find-table", "children"),
        Output("find-matrix", "children"),
        Output("find-matrix-card", "hidden"),
        Output("find-count", "children"),
        Output("find-chips", "children"),
        Output("find-chosen", "data"),
        shown("find"),
    )
    def show(page: Shown) -> tuple[Any, ...]:
        clear = refine("Clear the filters", **dict.fromkeys(Filters.model_fields))
        try:
            case, filters = service.cases.open(page.case), Filters.read(page.state)
            target = parse_class(case, page.view.target)
            selection = select(case, filters, lambda name: maps_of(case, target).get(name), target)
        except Exception as error:
            return refusal(message_for(error)), no_update, no_update, "", clear, no_update
        whole = catalogue_of(case).about(target)
        chosen = np.full(len(whole.indices) + 1, ord("0"), dtype=np.uint8)
        chosen[[whole.positions.get(selection.catalogue.indices[row], -1) for row in selection.rows]] = ord(
            "1"
        )
        counted = case.task.has_probabilities and not np.isnan(whole.label).all()
        return (
            table(case, selection, filters),
            matrix(case, selection, filters) if counted else None,
            not counted,
            ". ".join(filter(None, [summary(case, selection), selection.reading])),
            [*_chips(case, whole, filters), clear if filters != Filters() else None],
            {"case": page.case, "rows": chosen[:-1].tobytes().decode(), "region": filters.region},
        )

    def start(name: str, column: str | None) -> Started:
        case = service.cases.open(name)
        target = parse_class(case, column)
        outcomes = [{"value": value, "label": label} for value, label in OUTCOMES.items()]
        offered: dict[str, dict[str, Any]] = {
            "contains": {"display": "block" if noun(case) == "molecule" else "none"},
            "split": {"data": case.splits, "display": "block" if case.splits else "none"},
            "outcome": {"data": outcomes, "display": "block" if case.task.has_probabilities else "none"},
        }
        for control, properties in offered.items():
            set_props(f"find-{control}", properties)
        task = Task(
            partial(maps_of, case, target), f"maps of {case.fingerprint}, {target}", "slow", f"maps of {name}"
        )

        def hand_over(maps: dict[str, Map]) -> None:
            set_props(
                "find-points",
                {"data": _points(case, catalogue_of(case).about(target), maps) | {"case": name}},
            )

        return Started(service.jobs.submit(task), hand_over, "Laying out the maps")

    LAYOUTS.connect(app, service, start, Input("find-case", "data"), Input("find-column", "data"))


def _chips(case: Case, catalogue: Catalogue, filters: Filters) -> list[html.Button]:
    """A shortcut to the worst predictions, and a way to lift each filter that has no field."""
    names = dict(enumerate(answer_names(case, catalogue.target)))
    chips = [
        refine(f"{words} {names.get(value, value)} ×", "toggle", **{field: None})
        for field, words, value in (
            ("label", "True:", filters.label),
            ("predicted", "Predicted:", filters.predicted),
        )
        if value is not None
    ]
    if filters.region:
        chips.append(refine("Inside the loop ×", "toggle", region=None))
    if np.isnan(catalogue.label).all():
        return chips
    if case.task.has_probabilities:
        # A label's probability is lowest where the model is sure that it is absent.
        sort = "confidence" if case.task.picks_class else "error"
        return [
            refine("Confident mistakes", "toggle", outcome="wrong", sort=sort, order=None),
            *chips,
        ]
    return [refine("Largest errors", "toggle", sort="error", order=None), *chips]


def _points(case: Case, catalogue: Catalogue, maps: dict[str, Map]) -> dict[str, Any]:
    """What assets/maps.js draws: each row's place on each map, its colour and its words."""
    notes = {}
    if case.task.has_probabilities:
        classes = common_classes(catalogue, len(CLASS_COLOURS))
        colours, words = (
            [*CLASS_COLOURS[: len(classes)], OTHER_COLOUR],
            [answer_names(case, catalogue.target)[c] for c in classes],
        )
        place = {c: at for at, c in enumerate(classes)}
        shades = [place.get(int(c), len(classes)) for c in catalogue.predicted]
        words += ["another class"] * (len(classes) in shades)
    else:
        low, high = np.quantile(catalogue.predicted, [0.02, 0.98]).tolist()
        bounds = np.linspace(low, high, STEPS - 1)
        colours, shades = (
            PALETTES["light"]["unsigned"][2:],
            bounds[1:-1].searchsorted(catalogue.predicted).tolist(),
        )
        words = [f"below {written([bounds[1]])}", *(f"from {written([bound])}" for bound in bounds[1:-1])]
    if "parity" in maps:
        _, low, high = parity_map(catalogue)
        notes["parity"] = f"{written([low])} to {written([high])}"
    return {
        "side": SIDE,
        "target": explained(catalogue),
        "indices": list(map(format_index, catalogue.indices)),
        "names": [name_of(case, index) or "" for index in catalogue.indices],
        "shades": shades,
        "key": list(zip(words, colours, strict=False)),
        "maps": {
            name: {
                "places": one.places.ravel().tolist(),
                "edges": one.edges.ravel().tolist(),
                "note": notes.get(name, ""),
            }
            for name, one in maps.items()
        },
    }
