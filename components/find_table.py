"""The Find page's table and confusion matrix."""

import math
from typing import Any

from dash import html

from ..case import Case
from ..service.catalogue import Catalogue, catalogue_of, index_count
from ..service.indices import format_index, name_of
from ..service.levels import traits_of
from ..service.molecules import structure_svg
from ..service.predictions import answer_names, smiles_of, written
from ..service.selection import MOST_SEARCHED, Filters, Selection, common_classes, confusion
from .navigation import link
from .widgets import note, picture

CLASS_COLOURS = [
    *("#4477aa", "#ee7733", "#228833", "#cc3377", "#ccbb44", "#66ccee"),
    *("#8855cc", "#996633", "#44aa99", "#ff99aa"),
]
"""For the commonest classes. The first seven stay apart for colour-blind readers."""


def noun(case: Case) -> str:
    return "molecule" if smiles_of(case, case.default_index) else case.task.level


def refine(words: Any, className: str = "quiet", /, **state: Any) -> html.Button:
    """A button that changes the filters, and so returns to the first rows."""
    return link(words, className, state={"start": None} | state)


def explained(catalogue: Catalogue) -> str | None:
    """The view's target once a row is opened: the chosen label or output, or else the predicted class."""
    return (
        str(catalogue.target) if catalogue.outputs.shape[1] > 1 and not catalogue.task.picks_class else None
    )


def table(case: Case, selection: Selection, filters: Filters) -> list[Any]:
    catalogue, count = selection.catalogue, len(selection.rows)
    if not count:
        return [note(f"No {noun(case)} passes these filters. Loosen one, or clear them.")]
    size = 10 if noun(case) == "molecule" else 20
    start = min(filters.start, (count - 1) // size * size)
    labelled = not all(map(math.isnan, catalogue.label))
    columns = {
        "predicted": "Predicted",
        "label": labelled and "True",
        "confidence": case.task.has_probabilities
        and ("Confidence" if case.task.picks_class else "Probability"),
        "error": labelled and "Error",
        "degree": "Atoms" if noun(case) == "molecule" else traits_of(case).size,
        "split": bool(case.splits) and "Split",
    }
    shown = [name for name, title in columns.items() if title]
    head = [html.Th(refine(noun(case).capitalize(), "sorter", sort=None, order=None))]
    head += [_sorter(name, str(columns[name]), filters) for name in shown]
    rows = [
        _row(case, catalogue, row, shown, filters) for row in selection.rows[start : start + size].tolist()
    ]
    pager = [
        link("Previous", state={"start": max(start - size, 0) or None}) if start else None,
        link("Next", state={"start": start + size}) if start + size < count else None,
    ]
    place = note(f"{start + 1:,} to {start + len(rows):,} of {count:,}")
    return [
        html.Table([html.Thead(html.Tr(head)), html.Tbody(rows)], className="rows"),
        html.Div([place, html.Div(pager, className="row")], className="spread"),
    ]


def summary(case: Case, selection: Selection) -> str:
    whole, total, count = catalogue_of(case), index_count(case), len(selection.rows)
    things = f"{noun(case)}s"
    if selection.catalogue.indices is not whole.indices:
        cut = f", from the first {MOST_SEARCHED:,} matches" * (
            len(selection.catalogue.indices) == MOST_SEARCHED
        )
        return f"{count:,} of all {total:,} {things}{cut}"
    if len(whole.indices) < total:
        return f"{count:,} of a random {len(whole.indices):,}. Search covers all {total:,} {things}"
    return f"{count:,} of {total:,} {things}"


def _sorter(name: str, title: str, filters: Filters) -> html.Th:
    order = filters.order if filters.sort == name else None
    sign, words = {"down": (" ↓", "descending"), "up": (" ↑", "ascending"), None: ("", "none")}[order]
    state: dict[str, Any] = {"aria-sort": words}
    button = refine(title + sign, "sorter", sort=name, order="up" if order == "down" else None)
    return html.Th(button, className=name, **state)


def _row(case: Case, catalogue: Catalogue, row: int, shown: list[str], filters: Filters) -> html.Tr:
    index = catalogue.indices[row]
    text, name, smiles = format_index(index), name_of(case, index), smiles_of(case, index)
    classes, judged = answer_names(case, catalogue.target, index), case.task.has_probabilities

    def cell(column: str) -> str:
        value = getattr(catalogue, column)[row]
        if column == "split" or math.isnan(value):
            return str(value) if column == "split" else ""
        if column == "degree":
            return f"{value:,.0f}"
        if not judged:
            return written([value])
        return classes[int(value)] if column in ("predicted", "label") else f"{value:.1%}"

    drawing = smiles and structure_svg(smiles, filters.contains.strip())
    title = [
        picture(drawing, smiles, "structure") if drawing and smiles else None,
        html.Span(name or smiles or text, className="clip"),
        html.Span(text, className="muted") if name or smiles else None,
    ]
    wrong = judged and cell("label") != "" and catalogue.label[row] != catalogue.predicted[row]
    marks: dict[str, Any] = {"data-row": catalogue_of(case).positions.get(index, -1)}
    cells = [html.Td(cell(column), className=column) for column in shown]
    first = html.Td(
        link(title, "opener", page="explain", index=text, target=explained(catalogue), versus=None)
    )
    return html.Tr([first, *cells], className="wrong" if wrong else None, **marks)


def matrix(case: Case, selection: Selection, filters: Filters) -> list[Any]:
    whole = catalogue_of(case).about(selection.catalogue.target)
    names = answer_names(case, whole.target)
    classes = common_classes(whole, len(CLASS_COLOURS))
    counts = confusion(selection, classes)
    worst = (
        max((count for at, row in enumerate(counts) for count in row[:at] + row[at + 1 :]), default=0) or 1
    )

    def swatch(at: int) -> html.Span:
        return html.Span(className="swatch", style={"background": CLASS_COLOURS[at]})

    def cell(label: int, predicted: int, count: int) -> html.Td:
        chosen = (filters.label, filters.predicted) == (label, predicted)
        state = {"label": None, "predicted": None} if chosen else {"label": label, "predicted": predicted}
        tone = "--share" if label == predicted else "--up"
        depth = min(15 + 85 * count / worst, 100)
        shade = {"background": f"color-mix(in srgb, var({tone}) {depth:.0f}%, transparent)"}
        words = f"{count:,} {names[label]}, predicted as {names[predicted]}"
        button = refine(f"{count:,}", "cell chosen" if chosen else "cell", **state)
        return html.Td(button, style=shade, title=words) if count else html.Td()

    head = [
        html.Th([swatch(at), html.Span(names[c], className="unseen")], title=names[c])
        for at, c in enumerate(classes)
    ]
    rows = [
        html.Tr(
            [
                html.Th(
                    html.Div([html.Span(names[label], className="clip"), swatch(at)], className="row"),
                    scope="row",
                ),
                *(
                    cell(label, predicted, count)
                    for predicted, count in zip(classes, counts[at], strict=True)
                ),
            ]
        )
        for at, label in enumerate(classes)
    ]
    cut = f" Only the {len(classes)} commonest classes are shown." * (
        len(common_classes(whole, 2**31)) > len(classes)
    )
    corner = html.Th("True ↓ Predicted →", className="muted")
    return [
        html.Table([html.Thead(html.Tr([corner, *head])), html.Tbody(rows)], className="matrix"),
        note(f"Click a number for its {noun(case)}s.{cut}"),
    ]
