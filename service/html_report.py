"""A scene as one HTML file that needs no server, no script and no other file."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from ..explainers.method import find
from .directory import Directory
from .edits import describe_edits
from .figure import figure
from .inputs import top_edge_features, top_features, top_graph_features
from .markup import add
from .predictions import number, predict, whole_answer
from .scene import Pane, Scene
from .verdicts import Judged

MOST_ROWS = 10
STYLE = """
body { max-width: 1100px; margin: 32px auto; padding: 0 20px }
body { font: 14px/1.5 system-ui, sans-serif; color: #1d2433 }
h1, h2 { margin-bottom: 0; overflow-wrap: anywhere }
h2 { margin-top: 28px; font-size: 17px }
p { margin: 4px 0; overflow-wrap: anywhere }
svg { max-width: 100%; height: auto; margin-top: 20px }
pre { padding: 12px; background: #f5f6f9; overflow-x: auto }
caption { text-align: left; font-weight: 600 }
table { min-width: 240px; border-collapse: collapse; font-size: 13px }
td { padding: 2px 0; border-bottom: 1px solid #e3e7ee }
td + td { padding-left: 20px; text-align: right; font-variant-numeric: tabular-nums }
.muted { color: #5a667a }
.tables { display: flex; flex-wrap: wrap; gap: 12px 40px; align-items: start; margin-top: 10px }
"""


def to_html(scene: Scene, judged: Judged, python: str) -> str:
    subject, root = scene.subject, Element("html", lang="en")
    case, head = subject.case, add(root, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"{scene.title} · Glassgraph")
    add(head, "style", STYLE)
    body = add(add(root, "body"), "main")
    add(body, "h1", scene.title)
    add(body, "p", scene.detail, class_="muted")
    add(body, "p", f"{case.name}: {case.description}" if case.description else case.name)
    prediction = predict(case, subject.index, subject.target)
    truth = "" if prediction.label is None else f" True: {prediction.label}."
    add(body, "p", f"Predicted: {prediction.summary(case)}.{truth}")
    if not case.task.picks_class and len(case.class_names) > 1:
        answer, label = whole_answer(case, subject.index)
        heading = "Labels predicted present" if case.task.has_probabilities else "All outputs"
        add(
            body,
            "p",
            f"{heading}: {answer}." + (f" True: {label}." if label else ""),
            class_="muted",
        )
    if subject.view.edits:
        add(body, "p", f"Edits: {'; '.join(describe_edits(subject))}.")
    body.append(figure(scene))
    for at, pane in enumerate(scene.panes):
        _section(body, f"({'abcdef'[at]}) {pane.title}", pane, str(judged.get(at, "")))
    add(body, "h2", "What was understood")
    add(body, "p", " ".join(case.understood), class_="muted")
    add(body, "h2", "To reproduce")
    add(body, "pre", python)
    add(body, "p", f"On a Glassgraph server, this view is at /{subject.view.address()}", class_="muted")
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"


def _section(body: Element, title: str, pane: Pane, verdict: str) -> None:
    assert pane.explanation and pane.heat
    method, explanation = find(pane.method), pane.explanation
    add(body, "h2", title)
    add(body, "p", " · ".join(filter(None, [pane.caption, pane.changed, method.paper])), class_="muted")
    add(body, "p", method.meaning)
    for line in [*verdict.splitlines(), *(words for _, words in pane.heat["verdicts"]), *pane.heat["facts"]]:
        add(body, "p", line[:1].upper() + line[1:])
    directory, tables = (
        Directory(pane.slot.drawn.case, pane.slot.drawn.index),
        add(body, "div", class_="tables"),
    )
    if (scores := explanation.node_scores) is not None:
        top = scores.abs().argsort(descending=True, stable=True)[:MOST_ROWS].tolist()
        _table(
            tables,
            "Top nodes",
            [(directory.title(int(explanation.nodes[at])), float(scores[at])) for at in top],
        )
        node = (*explanation.focus, int(explanation.nodes[top[0]]))[0]
        _table(
            tables,
            f"Top features of {directory.short_title(node)}",
            top_features(directory, explanation, node),
        )
    if (scores := explanation.edge_scores) is not None:
        top = scores.abs().argsort(descending=True, stable=True)[:MOST_ROWS].tolist()
        names = [
            " → ".join(map(directory.short_title, explanation.edge_index[:, at].tolist()))
            + directory.edge_number(int(explanation.edges[at]))
            for at in top
        ]
        _table(tables, "Top edges", list(zip(names, scores[top].tolist(), strict=True)))
    _table(tables, "Features of this edge", top_edge_features(directory, explanation))
    _table(tables, "Graph features", top_graph_features(directory, explanation))


def _table(parent: Element, title: str, entries: Sequence[tuple[str, float]]) -> None:
    if entries:
        table = add(parent, "table")
        add(table, "caption", title)
        for name, value in entries:
            row = add(table, "tr")
            add(row, "td", name)
            add(row, "td", number(value))
