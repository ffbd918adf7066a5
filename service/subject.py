"""A view checked against its case: the thing to explain, and for which class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..case import Case
from ..explainers.method import find
from ..explanation import Explanation, HeteroExplanation
from .indices import Index, format_index, parse_class, parse_index
from .jobs import Report
from .methods import changed_settings
from .view import MOST_PANES, PaneView, View


@dataclass(frozen=True)
class Subject:
    case: Case
    view: View
    """With the case, index and methods filled in, and only the settings that differ from their defaults."""
    index: Index
    target: int | None
    versus: int | None

    @classmethod
    def of(cls, case: Case, view: View) -> "Subject":
        index = case.default_index if view.index is None else parse_index(case, view.index)
        case.graph(index)  # Refuses an index out of range and an invalid SMILES.
        methods = tuple(view.methods or case.default_methods[:MOST_PANES])
        for method in methods:
            find(method)
        target, versus = parse_class(case, view.target), parse_class(case, view.versus)
        settings = view.settings if view.methods else case.default_settings | view.settings
        filled = {
            "index": format_index(index),
            "methods": methods,
            "target": None if target is None else str(target),
            "versus": None if versus is None else str(versus),
            "panes": {at: own for at, own in view.panes.items() if at <= len(methods) and own != PaneView()},
            "settings": {method: changed_settings(method, given) for method, given in settings.items()},
        }
        return cls(case, view.model_copy(update=filled), index, target, versus)

    def explain(
        self, method: str, settings: Mapping[str, Any], report: Report | None = None
    ) -> Explanation | HeteroExplanation:
        explanation: Explanation | HeteroExplanation = self.case.explain(
            self.index, method, target=self.target, versus=self.versus, progress=report, **settings
        )
        return explanation
