"""What each pane explains. Panes may differ in method, settings, class, model and example, and by edits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .. import gallery
from ..case import Case
from ..engine.graph import Graph
from ..errors import GlassgraphError
from .cases import OpenCases
from .edits import Variant, apply_edits
from .indices import Index, format_index
from .methods import changed_settings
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
        smiles = getattr(asked.case.graph(asked.index), "smiles", None)
        index = smiles if smiles and case.featurize and case.level == "graph" else asked.index
        if not isinstance(index, str) and not _same_graph(asked.case, case, index):
            raise GlassgraphError(
                f"{own.case!r} is no model of the same graph as {view.case!r}. Choose another."
            )
        question |= {"case": own.case, "index": format_index(index)}
        if list(case.class_names) != list(subject.case.class_names):
            view = view.model_copy(update={"target": None, "versus": None})
    # A pane that names its own class does not inherit the view's "rather than".
    classes = own if own.target is not None else view
    return resolve(question | {"target": classes.target, "versus": own.versus or classes.versus})


def _same_graph(one: Case, other: Case, index: Index) -> bool:
    if one.level != other.level:
        return False
    try:
        a, b = one.graph(index), other.graph(index)
    except GlassgraphError:
        return False
    return a is b or (a.num_nodes == b.num_nodes and np.array_equal(Graph(a).edge_index, Graph(b).edge_index))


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
