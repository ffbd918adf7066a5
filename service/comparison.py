"""What each pane explains. Panes may differ in method, settings, class, model and example, and by edits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .. import gallery
from ..case import Case
from ..errors import GlassgraphError
from .cases import OpenCases
from .edits import Variant, apply_edits
from .focus import structure_of
from .indices import Index, format_index, noun_of
from .methods import changed_settings
from .predictions import predict, smiles_of
from .results import Ask
from .subject import Subject
from .view import MOST_PANES, PaneView, View

Resolve = Callable[[object], Subject]
"""`Service.subject`."""


@dataclass(frozen=True)
class Slot:
    entry: int
    """Its method's position in the view, counting from 1."""
    ask: Ask
    own: PaneView
    stage: Literal["", "before", "after"] = ""
    variant: Variant | None = None

    @property
    def drawn(self) -> Subject:
        """The subject whose graph, numbers and names the pane shows."""
        return self.variant.origin if self.variant else self.ask.subject

    @property
    def plain(self) -> bool:
        return self.variant is None and self.own.plain


def pane_ask(asked: Subject, method: str, view: View, own: PaneView) -> Ask:
    settings = view.settings.get(method, {})
    return Ask(asked, method, changed_settings(method, settings | own.settings) if own.settings else settings)


def slots_of(subject: Subject, resolve: Resolve) -> list[Slot]:
    """With edits, each pane that is not pinned is followed by its edited twin, as far as there is room."""
    view, slots = subject.view, []
    for entry, method in enumerate(view.methods, 1):
        own = view.panes.get(entry, PaneView())
        asked = _subject(subject, own, resolve)
        ask = pane_ask(asked, method, view, own)
        if not view.edits or own.index is not None:
            slots.append(Slot(entry, ask, own))
        elif len(slots) + 2 <= MOST_PANES:
            variant = apply_edits(asked)
            after = replace(ask, subject=variant.subject)
            slots += [Slot(entry, ask, own, "before"), Slot(entry, after, own, "after", variant)]
    return slots[:MOST_PANES]


def _subject(subject: Subject, own: PaneView, resolve: Resolve) -> Subject:
    view = subject.view
    if own.plain:
        return subject
    question: dict[str, Any] = {"case": view.case, "edits": view.edits, "index": own.index or view.index}
    asked = resolve(question)
    if own.case not in (None, view.case):
        case = resolve({"case": own.case}).case
        smiles = smiles_of(asked.case, asked.index)
        index = smiles if smiles and noun_of(case) == "molecule" else asked.index
        if not isinstance(index, str) and not _same_graph(asked.case, case, index):
            raise GlassgraphError(
                f"{own.case!r} is no model of the same graph as {view.case!r}. Choose another."
            )
        question |= {"case": own.case, "index": format_index(index)}
        view = view.model_copy(update=_same_classes(asked, subject, case))
    # A pane that names its own class does not inherit the view's "rather than".
    classes = own if own.target is not None else view
    return resolve(question | {"target": classes.target, "versus": own.versus or classes.versus})


def _same_classes(asked: Subject, subject: Subject, other: Case) -> dict[str, str | None]:
    """The view's class or label by its name, since another model may have it in another column."""
    case, names, target = subject.case, list(other.class_names), subject.target
    if not case.task.picks_class:
        # Each model has a likeliest label of its own, and the panes must be about the same one.
        target = predict(case, asked.index, target).target
    wanted = [None if at is None else case.class_names[at] for at in (target, subject.versus)]
    if any(name is not None and name not in names for name in wanted):
        wanted = [None, None]
    numbers = [None if name is None else str(names.index(name)) for name in wanted]
    return dict(zip(("target", "versus"), numbers, strict=True))


def _same_graph(one: Case, other: Case, index: Index) -> bool:
    if one.task.level != other.task.level:
        return False
    try:
        a, b = one.graph(index), other.graph(index)
    except GlassgraphError:
        return False
    mine, theirs = (structure_of(case, index).edge_index for case in (one, other))
    return bool(a.num_nodes == b.num_nodes and np.array_equal(mine, theirs))


def other_models(cases: OpenCases, subject: Subject) -> dict[str, str]:
    """The titles of the cases that a pane may show in this one's place. No case is opened to find out."""
    recipe, found = gallery.RECIPES.get(str(subject.view.case)), {}
    for name, offer in list(cases.offers.items()):
        if offer.case is None:
            other = gallery.RECIPES.get(name)
            fits = bool(recipe and other and other.graphs is recipe.graphs)
        else:
            molecules = subject.case.featurize and offer.case.featurize
            fits = bool(molecules) or _same_graph(subject.case, offer.case, subject.index)
        if fits and name != subject.view.case:
            found[name] = offer.title
    return found
