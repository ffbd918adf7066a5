"""A whole view as a file: a figure, a table, a report, or the Python that reproduces it."""

from collections.abc import Mapping

from .. import gallery
from ..errors import unknown
from . import export
from .comparison import slots_of
from .figure import thumbnail, to_svg
from .html_report import to_html
from .jobs import Report
from .scene import Scene, compose
from .service import Service
from .snippet import to_python
from .subject import Subject
from .verdicts import Hearing

MEDIA_TYPES = {
    "html": "text/html",
    "svg": "image/svg+xml",
    "csv": "text/csv",
    "json": "application/json",
    "py": "text/x-python",
}


def finished_scene(service: Service, subject: Subject, report: Report | None = None) -> Scene:
    """Waits for every pane."""
    slots = slots_of(subject, service.subject)
    explanations = [service.results.explanation(slot.ask, report) for slot in slots]
    return compose(subject, slots, explanations, service.results)


def picture_of(service: Service, name: str) -> str:
    """What a case opens on, by its first default method, as an SVG with no words."""
    view = service.subject({"case": name}).view
    return thumbnail(
        finished_scene(service, service.subject(view.model_dump() | {"methods": view.methods[:1]}))
    )


def keep(
    service: Service, subject: Subject, form: str, report: Report, sources: Mapping[str, str] | None = None
) -> str:
    """The file's text. Paths are private, so only the gallery's and those in `sources` are named."""
    if form not in MEDIA_TYPES:
        raise unknown("format", form, MEDIA_TYPES)
    scene = finished_scene(service, subject, report)
    if form == "svg":
        return to_svg(scene)
    if form in ("csv", "json"):
        panes = [
            (pane.slot.drawn, pane.explanation, pane.slot.stage) for pane in scene.panes if pane.explanation
        ]
        return export.panes_to_csv(panes) if form == "csv" else export.panes_to_json(subject, panes)
    known = {
        name: offer.source for name, offer in service.cases.offers.items() if offer.source in gallery.RECIPES
    }
    python = to_python(scene, {name: str(source) for name, source in known.items()} | dict(sources or {}))
    if form == "py":
        return python
    hearing = Hearing(service.results, [pane.slot.ask for pane in scene.panes])
    return to_html(scene, hearing.task().work(report), python)
