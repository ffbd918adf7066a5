"""Everything that one click paints: the drawings, and a heat map or a job's state for each pane."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from ..explainers.method import find
from ..explanation import Explanation
from ..graphs.atom_matching import match_atoms
from .artwork import Shape, contours, walk_paths
from .comparison import Resolve, Slot, slots_of
from .directory import Directory
from .drawing import Drawing, draw
from .heat import Heat, group_fact, head_count, heat_of
from .indices import name_of, title_of
from .jobs import Progress, message_for
from .predictions import number, percent, predict
from .results import Ask, Results
from .scales import difference, put_on_one_scale
from .subject import Subject
from .tabs import TabJobs
from .view import NODE_COUNTS, setting_text

PATIENCE_SECONDS = 0.15
"""How long a scene waits for slow methods before it goes out with their progress instead."""
DONE = Progress("done", 1.0)

Outcome = Explanation | Progress


@dataclass(frozen=True)
class Request:
    """Who asks. See `TabJobs.follow`."""

    tab: str
    serial: int
    cancel: int | None = None
    """The pane whose job is to stop."""


@dataclass
class Pane:
    slot: Slot
    progress: Progress
    explanation: Explanation | None
    """In the drawing's numbering."""
    meaning: str
    caption: str = ""
    """What sets the pane apart from the others."""
    drawing: int = 0
    at_home: bool = False
    """Whether it shows the view's own example, to which the group and the charts refer."""
    heat: Heat | None = None
    contours: list[Shape] = field(default_factory=list)
    walks: list[Shape] = field(default_factory=list)

    @property
    def method(self) -> str:
        return self.slot.ask.method

    @property
    def title(self) -> str:
        stage = self.slot.stage
        return find(self.method).title + (f", {stage}" if stage else "")

    @property
    def changed(self) -> str:
        return ", ".join(f"{name} = {setting_text(value)}" for name, value in self.slot.ask.settings.items())


@dataclass(frozen=True)
class Scene:
    subject: Subject
    title: str
    detail: str
    drawings: list[Drawing]
    panes: list[Pane]
    layers: int
    heads: int


def build_scene(
    subject: Subject, request: Request, results: Results, tabs: TabJobs[Explanation], resolve: Resolve
) -> Scene:
    slots = slots_of(subject, resolve)
    return compose(subject, slots, _explain([slot.ask for slot in slots], request, results, tabs), results)


def compose(subject: Subject, slots: list[Slot], outcomes: Sequence[Outcome], results: Results) -> Scene:
    view, panes = subject.view, []
    for slot, outcome in zip(slots, outcomes, strict=True):
        meaning = find(slot.ask.method).meaning
        if isinstance(outcome, Progress):
            panes.append(Pane(slot, outcome, None, meaning))
        else:
            panes.append(
                Pane(slot, DONE, slot.variant.restore(outcome) if slot.variant else outcome, meaning)
            )
    drawings, directories = _draw(subject, panes, results)
    alike = all(slot.plain for slot in slots)
    for pane in panes:
        pane.caption = "" if alike else _caption(pane, subject)
        if pane.explanation is not None:
            pane.heat = heat_of(pane.explanation, drawings[pane.drawing], head=view.head)
            if pane.at_home:
                pane.heat["facts"] += group_fact(pane.explanation, view.group)
    _colour(subject, panes, drawings)
    for pane in panes:
        if pane.heat and (why := directories[pane.drawing].why_no_molecule):
            pane.heat["facts"].append(why)

    done = [pane.explanation for pane in panes if pane.explanation is not None]
    plain = next((pane for pane in panes if pane.slot.plain and pane.explanation), None)
    name, title = name_of(subject.case, subject.index), title_of(subject.case, subject.index)
    details = [
        title if name else None,
        plain and _question(plain),
        getattr(subject.case.graph(subject.index), "smiles", None),
    ]
    return Scene(
        subject,
        title=name or title,
        detail=" · ".join(str(detail) for detail in details if detail),
        drawings=drawings,
        panes=panes,
        layers=max((len(pane.heat["layers"]) for pane in panes if pane.heat), default=0),
        heads=max(map(head_count, done), default=0),
    )


def fits_gates(ask: Ask) -> bool:
    return ask.method == "graphmask" and not ask.settings and not ask.subject.case.has_gates


def _explain(
    asks: list[Ask], request: Request, results: Results, tabs: TabJobs[Explanation]
) -> list[Outcome]:
    """Instant and cached methods run here, so that a click never queues behind someone's long job."""
    slow = {at: results.task(ask) for at, ask in enumerate(asks) if not results.is_quick(ask)}
    # A fit serves every example of the case, so it goes on when the user moves to another.
    fitting = [at for at in slow if fits_gates(asks[at])]
    for at in fitting:
        slow[at] = replace(slow[at], key=f"gates of {asks[at].subject.case.fingerprint}", priority="long")
    outcomes: dict[int, Outcome] = {}
    for at, ask in enumerate(asks):
        if at not in slow:
            try:
                outcomes[at] = results.explanation(ask)
            except Exception as error:
                outcomes[at] = Progress("failed", 0.0, message_for(error))

    jobs = tabs.follow(request.tab, request.serial, {str(task.key): task for task in slow.values()})
    deadline = monotonic() + PATIENCE_SECONDS
    for at, task in slow.items():
        if (job := jobs.get(str(task.key))) is None:
            outcomes[at] = Progress("cancelled", 0.0, "A newer request took over.")
            continue
        if at == request.cancel:
            job.cancel()
        outcomes[at] = progress = job.wait(max(deadline - monotonic(), 0))
        if progress.state == "done":
            outcomes[at] = results.explanation(asks[at]) if at in fitting else job.result()
    return [outcomes[at] for at in range(len(asks))]


def _draw(subject: Subject, panes: list[Pane], results: Results) -> tuple[list[Drawing], list[Directory]]:
    """Panes about one example share a drawing, whatever their model or edits."""
    groups: dict[object, list[Pane]] = defaultdict(list)
    for pane in panes:
        groups[_example(pane.slot.drawn)].append(pane)
    drawings: list[Drawing] = []
    directories: list[Directory] = []
    home = _example(subject)
    for position, (example, group) in enumerate(groups.items()):
        drawn = group[0].slot.drawn
        directory = Directory(drawn.case, drawn.index)
        # With no pane ready, a baseline still gives the field to draw.
        done = [pane.explanation for pane in group if pane.explanation is not None]
        fields = done or [results.explanation(Ask(drawn, "random", {}))]
        first = directories[0] if directories else None
        drawings.append(draw(directory, fields, subject.view.nodes or NODE_COUNTS[0], like=first))
        directories.append(directory)
        for pane in group:
            pane.drawing, pane.at_home = position, example == home
    return drawings, directories


def _example(subject: Subject) -> object:
    """Two models may list one molecule under different numbers, and may number its atoms differently."""
    atoms = match_atoms(subject.case, subject.index) if subject.case.task.level == "graph" else None
    if atoms is None:
        return subject.index
    if atoms.molecule:
        return atoms.molecule.ToBinary()
    return atoms.smiles, subject.case.structure(subject.index).edge_index.tobytes()


def _colour(subject: Subject, panes: list[Pane], drawings: list[Drawing]) -> None:
    view, heats = subject.view, [pane.heat for pane in panes]
    scales: dict[object, list[Heat]] = defaultdict(list)
    for at, pane in enumerate(panes):
        base = at - 1 if pane.slot.stage == "after" else 0
        if pane.heat is None:
            continue
        unit, base_heat = find(pane.method).unit, heats[base]
        subtracted = view.difference and at != base and pane.slot.stage != "before"
        if subtracted and base_heat is not None:
            other = panes[base]
            relative = pane.method != other.method and {unit, find(other.method).unit} != {"output"}
            pane.heat = difference(
                pane.heat, drawings[pane.drawing], base_heat, drawings[other.drawing], relative
            )
            pane.meaning = f"This pane's scores less those of pane {base + 1} ({other.title})" + (
                ", each as a share of its largest." if relative else "."
            )
            unit = "share" if relative else unit
        # Only scores of one unit can share a scale.
        kin = (unit, subtracted, pane.heat["power"], pane.slot.ask.subject.case.unit)
        scales[{"pane": at, "shared": kin, None: (pane.method, kin)}[view.scale]].append(pane.heat)
    for together in scales.values():
        put_on_one_scale(together)
    for pane in panes:
        if pane.heat and pane.explanation:
            pane.contours = contours(drawings[pane.drawing], pane.heat)
            pane.walks = walk_paths(drawings[pane.drawing], pane.explanation)


def _caption(pane: Pane, subject: Subject) -> str:
    drawn, asked = pane.slot.drawn, pane.slot.ask.subject
    parts = [drawn.view.case] if any(own.case for own in subject.view.panes.values()) else []
    if any(own.index for own in subject.view.panes.values()) or any(
        "smiles:" in e for e in subject.view.edits
    ):
        typed = drawn.index if isinstance(drawn.index, str) else None
        parts.append(name_of(drawn.case, drawn.index) or typed or title_of(drawn.case, drawn.index))
    prediction = predict(asked.case, asked.index, asked.target)
    parts.append(prediction.summary(asked.case))
    explanation = pane.explanation
    if explanation and (explanation.target != prediction.target or explanation.versus is not None):
        parts.append(_question(pane))
    return " · ".join(map(str, parts))


def _question(pane: Pane) -> str:
    asked, explanation = pane.slot.ask.subject, pane.explanation
    case = asked.case
    assert explanation
    names = pane.slot.drawn.case.class_names_of(pane.slot.drawn.index)
    target = names[explanation.target]
    if explanation.versus is not None:
        return f"Why {target} rather than {names[explanation.versus]}?"
    if case.task.picks_class:
        return f"Why {target}?"
    if case.task.has_probabilities:
        return f"Why {percent(predict(case, asked.index, explanation.target).value)} for {target}?"
    words = [number(explanation.output), case.unit, f"for {target}" * (len(names) > 1 or not case.unit)]
    return f"Why {' '.join(filter(None, words))}?"
