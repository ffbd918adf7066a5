"""Everything that one click paints: the drawing, and a heat map or a job's state for each pane."""

from dataclasses import dataclass
from functools import partial
from time import monotonic

from ..explainers.method import find
from ..explanation import Explanation
from .directory import Directory
from .drawing import Drawing, draw
from .heat import Heat, head_count, heat_of, layer_count
from .indices import name_of, title_of
from .jobs import Progress, message_for
from .results import Ask, Results
from .subject import Subject
from .tabs import TabJobs

PATIENCE_SECONDS = 0.15
"""How long a scene waits for slow methods before it goes out with their progress instead."""
DONE = Progress("done", 1.0)


@dataclass(frozen=True)
class Request:
    """Who asks. See `TabJobs.follow`."""

    tab: str
    serial: int
    cancel: str | None = None
    """A method whose job is to stop."""


@dataclass(frozen=True)
class Pane:
    method: str
    progress: Progress
    heat: Heat | None


@dataclass(frozen=True)
class Scene:
    subject: Subject
    title: str
    detail: str
    drawing: Drawing
    panes: list[Pane]
    layers: int
    heads: int


def build_scene(subject: Subject, request: Request, results: Results, tabs: TabJobs[Explanation]) -> Scene:
    outcomes = _explain(subject, request, results, tabs)
    done = {method: outcome for method, outcome in outcomes.items() if isinstance(outcome, Explanation)}
    directory = Directory(subject.case, subject.index)
    # With no pane ready, a baseline still gives the field to draw.
    drawing = draw(directory, list(done.values()) or [results.explanation(Ask(subject, "random", {}))])
    view = subject.view
    panes = [
        Pane(method, outcome, None)
        if isinstance(outcome, Progress)
        else Pane(
            method,
            DONE,
            heat_of(outcome, drawing, signed=find(method).signed, layer=view.layer, head=view.head),
        )
        for method, outcome in outcomes.items()
    ]
    name, title = name_of(subject.case, subject.index), title_of(subject.case, subject.index)
    details = [
        title if name else None,
        _question(subject, list(done.values())),
        getattr(directory.graph, "smiles", None),
    ]
    return Scene(
        subject,
        title=name or title,
        detail=" · ".join(str(detail) for detail in details if detail),
        drawing=drawing,
        panes=panes,
        layers=max(map(layer_count, done.values()), default=0),
        heads=max(map(head_count, done.values()), default=0),
    )


def _explain(
    subject: Subject, request: Request, results: Results, tabs: TabJobs[Explanation]
) -> dict[str, Explanation | Progress]:
    """Instant and cached methods run here, so that a click never queues behind someone's long job."""
    asks = {method: Ask.of(subject, method) for method in subject.view.methods}
    slow = {m: ask for m, ask in asks.items() if find(m).cost != "instant" and not results.has(ask)}
    outcomes: dict[str, Explanation | Progress] = {}
    for method, ask in asks.items():
        if method not in slow:
            try:
                outcomes[method] = results.explanation(ask)
            except Exception as error:
                outcomes[method] = Progress("failed", 0.0, message_for(error))

    wanted = {ask.key(): partial(results.explanation, ask) for ask in slow.values()}
    jobs = tabs.follow(request.tab, request.serial, wanted)
    deadline = monotonic() + PATIENCE_SECONDS
    for method, key in zip(slow, wanted, strict=True):
        if key not in jobs:
            outcomes[method] = Progress("cancelled", 0.0, "A newer request took over.")
            continue
        if method == request.cancel:
            jobs[key].cancel()
        progress = jobs[key].wait(max(deadline - monotonic(), 0))
        outcomes[method] = jobs[key].result() if progress.state == "done" else progress
    return {method: outcomes[method] for method in asks}


def _question(subject: Subject, explanations: list[Explanation]) -> str | None:
    if not explanations:
        return None
    case, explanation = subject.case, explanations[0]
    target = case.class_names[explanation.target]
    if explanation.versus is not None:
        return f"Why {target} rather than {case.class_names[explanation.versus]}?"
    if case.is_classification:
        return f"Why {target}?"
    return f"Why {explanation.output:.3g} {case.unit or f'for {target}'}?".replace("Why -", "Why −")
