"""The page that takes a user's file, shows what is in it, and trains or applies a model."""

from typing import Any

import dash_mantine_components as dmc
from dash import Dash, Input, State, ctx, dcc, html, set_props
from dash.exceptions import PreventUpdate

from ..errors import GlassgraphError
from ..intake.choices import MODEL_TITLES
from ..intake.quality import Quality
from ..service.service import Service
from ..service.uploads import Outcome, Preview, Uploads, too_large
from ..settings import read_settings
from . import navigation
from .job_panel import JobPanel, Started
from .sent import Clicks
from .widgets import card, note, number

READING, WORKING = JobPanel("upload-reading"), JobPanel("upload-working")
# A column's value starts with a mark, so that no column can be taken for this.
LINKS, COLUMN = "links", ":"
_FORMATS = {
    "Molecules": "CSV, TSV or Excel with a SMILES column; .smi; SDF",
    "One graph": "GraphML, GEXF, GML, .npz; or an edge table and a node table, chosen together",
    "Many graphs": "a TU data set as a .zip",
}


def layout() -> html.Div:
    settings = read_settings()
    if settings.read_only:
        body = [note("Uploads are turned off on this server. Run your own Glassgraph to open your data.")]
        return html.Div([card("Open your data", *body), html.Div(_steps(0), hidden=True)], className="upload")
    return html.Div(_steps(settings.upload_mb), className="upload stack")


def _steps(megabytes: int) -> list[Any]:
    # assets/upload.js refuses a larger file before the browser reads it.
    limit: dict[str, Any] = {"data-most-bytes": megabytes * 2**20, "data-refusal": too_large(megabytes)}
    invitation = [html.Strong("Drop a file here, or click to choose one"), note(f"Up to {megabytes} MB")]
    zone = html.Label(
        dcc.Upload(
            invitation, id="upload-files", multiple=True, className="drop", className_active="drop over"
        ),
        **limit,
    )
    formats = html.Dl([part for term, text in _FORMATS.items() for part in (html.Dt(term), html.Dd(text))])
    hint = note("Already have a trained model? Open it with: glassgraph serve my_case.py")
    refused = html.Div(id="upload-refused", role="alert")
    return [
        card("Open your data", zone, refused, formats, hint),
        html.Div(READING.layout(), id="upload-read"),
        html.Div(
            [_training_form(), _model_form(), WORKING.layout()],
            id="upload-next",
            className="stack",
            hidden=True,
        ),
        dcc.Store(id="upload-ticket"),
    ]


def _training_form() -> html.Div:
    models = [{"value": value, "label": title} for value, title in MODEL_TITLES.items()]
    kinds = [{"value": "classification", "label": "Classes"}, {"value": "regression", "label": "A number"}]
    optional: dict[str, Any] = {"placeholder": "Automatic", "w": 160}
    targets = dmc.MultiSelect(
        id="upload-target", label="Predict", placeholder="One column or several", searchable=True
    )
    fields = [
        # The field must not widen with its choices, or its open list would come to cover the button.
        html.Div(targets, style={"flex": "1 1 260px", "minWidth": 0}),
        dmc.Select(id="upload-task", label="As", data=kinds, **optional),
        dmc.Select(id="upload-model", label="Model", data=models, **optional),
        dmc.Button("Train", id="upload-train"),
    ]
    network = [
        dmc.MultiSelect(
            id="upload-ignore", label="Columns that must not be features", flex=1, searchable=True
        ),
        dmc.Checkbox(id="upload-directed", label="Keep the edges' directions", checked=False, mb=8),
    ]
    form = card(
        "Train a model",
        html.Div(fields, className="fields"),
        html.Div(html.Div(network, className="fields"), id="upload-network"),
    )
    return html.Div(form, id="upload-training")


def _model_form() -> html.Div:
    fields = [
        dmc.Select(id="upload-case", label="Existing model", allowDeselect=False, flex=1),
        dmc.Button("Open", id="upload-apply", variant="default"),
    ]
    return html.Div(
        card("Open with a model that exists", html.Div(fields, className="fields")), id="upload-existing"
    )


def connect(app: Dash, service: Service) -> None:
    uploads = Uploads(service)

    def read(addresses: object, names: object) -> Started:
        if not addresses:
            raise PreventUpdate
        # Emptied, so that the same file can be chosen again.
        set_props("upload-files", {"contents": None})
        set_props("upload-next", {"hidden": True})
        set_props("upload-ticket", {"data": None})
        return Started(uploads.read(names, addresses), show, "Reading")

    def show(preview: Preview) -> Any:
        _fill_forms(preview, uploads.molecule_models() if preview.holds_molecules else {})
        return _preview(preview)

    def work(
        _train: Clicks,
        _apply: Clicks,
        ticket: str | None,
        chosen: list[str] | None,
        case: str | None,
        *rest: object,
    ) -> Any:
        if ctx.triggered_id == "upload-ticket":
            return None
        if ctx.triggered_id == "upload-apply":
            return Started(uploads.apply(ticket, case), _outcome, "Opening")
        if not chosen:
            raise GlassgraphError("Choose what to predict.")
        task, model, ignore, directed = rest
        columns = [value.removeprefix(COLUMN) for value in chosen if value != LINKS]
        task = "links" if LINKS in chosen else task
        job = uploads.train(
            ticket, target=columns, task=task, model=model, ignore=ignore or (), directed=bool(directed)
        )
        return Started(job, _outcome, "Training")

    READING.connect(app, service, read, Input("upload-files", "contents"), State("upload-files", "filename"))
    WORKING.connect(
        app,
        service,
        work,
        *(Input(f"upload-{button}", "n_clicks") for button in ("train", "apply")),
        Input("upload-ticket", "data"),
        *(State(f"upload-{field}", "value") for field in ("target", "case", "task", "model", "ignore")),
        State("upload-directed", "checked"),
    )


def _fill_forms(preview: Preview, models: dict[str, str]) -> None:
    targets = [
        {"value": COLUMN + name, "label": f"{name} ({holds})"} for name, holds in preview.targets.items()
    ]
    if preview.is_network:
        targets.append({"value": LINKS, "label": "Whether two nodes are linked"})
    chosen = [COLUMN + preview.target] if preview.target else [LINKS] if len(targets) == 1 else []
    cases = [{"value": name, "label": title} for name, title in models.items()]
    changes: dict[str, dict[str, Any]] = {
        "ticket": {"data": preview.ticket},
        "next": {"hidden": False},
        "training": {"hidden": not targets},
        "target": {"data": targets, "value": chosen},
        "task": {"value": None},
        "network": {"hidden": not preview.is_network},
        "ignore": {"data": preview.columns, "value": [], "disabled": not preview.columns},
        "directed": {"checked": False},
        "existing": {"hidden": not cases},
        "case": {"data": cases, "value": next(iter(models), None)},
    }
    for name, properties in changes.items():
        set_props(f"upload-{name}", properties)


def _preview(preview: Preview) -> html.Section:
    rows = [
        html.Tr([html.Td(cell[:200], title=cell[:200]) for cell in row])
        for row in zip(*preview.cells.values(), strict=True)
    ]
    head = html.Thead(html.Tr([html.Th(name, title=name) for name in preview.cells]))
    parts: list[Any] = [_scrolling(html.Table([head, html.Tbody(rows)], className="report"))] if rows else []
    parts += map(note, preview.notes)
    if not preview.targets:
        parts.append(note("No column here can be predicted."))
    if preview.loss:
        summary = html.Summary(preview.loss.removesuffix(":"), className="fact warn")
        parts.append(html.Details([summary, _scrolling(html.Ul([html.Li(row) for row in preview.skipped]))]))
    return card(f"{preview.name}: {preview.summary}", *parts)


def _scrolling(content: Any) -> html.Div:
    return html.Div(content, className="scrolling", tabIndex=0)


def _figures(headings: list[str], rows: list[list[str]]) -> html.Table:
    head = html.Thead(html.Tr([html.Th(text) for text in headings]))
    body = html.Tbody([html.Tr([html.Td(cell) for cell in row]) for row in rows])
    return html.Table([head, body], className="report quality")


def _by_target(qualities: dict[str, Quality]) -> html.Table:
    # A label whose held-out examples all have one answer has no AUROC.
    measures = list(max(qualities.values(), key=lambda quality: len(quality.measures)).measures)

    def cell(figures: tuple[float, float] | None) -> str:
        return f"{number(figures[0])} ({number(figures[1])})" if figures else ""

    rows = [
        [target, f"{quality.examples:,}", *(cell(quality.measures.get(measure)) for measure in measures)]
        for target, quality in qualities.items()
    ]
    return _figures(["Target", "Examples", *(f"{measure} (baseline)" for measure in measures)], rows)


def _outcome(outcome: Outcome) -> Any:
    place: dict[str, Any] = {"page": "explain", "case": outcome.case}
    parts: list[Any] = []
    if (quality := outcome.quality) is None:
        title = "The molecules are ready"
        if not outcome.notes:
            navigation.go(**place)
    else:
        title = f"On {quality.examples:,} held-out examples"
        rows = [[measure, *map(number, figures)] for measure, figures in quality.measures.items()]
        parts.append(_figures(["Measure", "Model", f"Always {quality.baseline}"], rows))
        if quality.by_target:
            parts.append(_by_target(quality.by_target))
        if quality.warning:
            parts.append(html.P(quality.warning, className="fact warn", role="alert"))
    parts += [html.Ul([html.Li(text) for text in outcome.notes], className="muted")]
    return card(title, *parts, tools=navigation.link("Explain this model", "leading", **place))
