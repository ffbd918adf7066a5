"""What if: the edits so far, what they did to the prediction, and the ways to make another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update

from ..engine.arrays import Array
from ..engine.indexing import whole_number
from ..errors import GlassgraphError
from ..service.comparison import slots_of
from ..service.directory import Directory
from ..service.edits import Variant, apply_edits, describe_edits, features_of
from ..service.jobs import Report, Task
from ..service.predictions import answer_names, number, output_words, predict
from ..service.service import Service
from ..service.subject import Subject
from ..service.trials import Flip, Pair, Trial, possible_deletions, remove_top, smallest_flip
from ..service.view import NODE_COUNTS, View
from . import navigation
from .job_panel import JobPanel, Started
from .sent import Painted, Pane, Sent, Shown
from .widgets import action, guarded, note, small_select

TRIAL = JobPanel("trial")
TESTED_ITEMS = 3
KINDS = {
    "smiles": "Edit the SMILES",
    "remove": "Remove a node",
    "cut": "Remove an edge",
    "join": "Add an edge",
    "set": "Change a feature",
}
MOST_OPTIONS = 40


class Asked(Sent):
    """With no view, the last trial is forgotten. With no pane, the smallest change is wanted."""

    view: View | None = None
    pane: Pane | None = None


def layout() -> html.Section:
    head = [html.H2("What if", className="eyebrow"), html.Div(id="edit-tools", className="row")]
    lists = {"searchable": True, "limit": MOST_OPTIONS, "display": "none"}
    value: dict[str, Any] = {"aria-label": "New value or SMILES"}
    form = [
        small_select("edit-kind", "Kind of edit", "100%", placeholder="Choose an edit"),
        small_select("edit-node", "Node to edit", "100%", placeholder="Node", **lists),
        small_select("edit-other", "Other end, or feature", "100%", **lists),
        dmc.TextInput(id="edit-value", size="xs", value="", spellCheck=False, display="none", **value),
        html.Div(
            [
                html.Button("Apply edit", id="edit-apply", className="toggle"),
                html.Div(
                    action("Smallest change", "flip", title="The fewest edges to delete"), id="edit-flip"
                ),
            ],
            className="spread",
        ),
    ]
    return html.Section(
        [
            html.Div(head, className="spread"),
            html.Div(id="edits", className="stack"),
            TRIAL.layout(),
            html.Div(form, className="stack tight"),
            dcc.Store(id="trial-asked"),
        ],
        className="stack",
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "applyEdit"),
        Input("edit-apply", "n_clicks"),
        Input("edit-value", "n_submit"),
        *(State(f"edit-{name}", "value") for name in ("kind", "node", "other")),
    )
    app.clientside_callback(ClientsideFunction("glassgraph", "forgetTrial"), Input("painted", "data"))

    @app.callback(
        Output("edits", "children"),
        Output("edit-tools", "children"),
        Output("edit-flip", "hidden"),
        *(Output(f"edit-{name}", what) for name in ("kind", "node", "other") for what in ("data", "value")),
        Output("edit-value", "value"),
        *(Output(f"edit-{name}", "display") for name in ("node", "other", "value")),
        # Not `painted`: a slow pane that finishes must not wipe what is being typed.
        navigation.shown("explain"),
        *(Input(f"edit-{name}", "value") for name in ("kind", "node", "other")),
        State("painted", "data"),
    )
    def show(_: Shown, kind: str | None, node: str | None, other: str | None, painted: Painted) -> list[Any]:
        subject = service.subject(painted.view)
        variant = apply_edits(subject)
        tools = [action("Undo", "undo"), navigation.link("Reset", edits=[])] if subject.view.edits else []
        flips = subject.case.task.has_probabilities and "edges" in possible_deletions(
            Directory(subject.case, subject.index)
        )
        head = [guarded(lambda: _outcome(subject, variant)), tools, not flips]
        return [
            *(head if "shown-explain.data" in ctx.triggered_prop_ids else [no_update] * len(head)),
            *_form(variant, painted.nodes[: NODE_COUNTS[-1]], kind, node, other),
        ]

    def start(asked: Asked) -> Started | None:
        if asked.view is None:
            return None
        subject = service.subject(asked.view)
        if asked.pane is None:
            variant = apply_edits(subject)
            part = partial(smallest_flip, variant.subject.index, target=variant.subject.target)
            work = partial(service.workers.run, variant.subject.case, part, label="smallest change")
            job = service.jobs.submit(Task(work, priority="slow", label="smallest change"))
            return Started(job, partial(_flipped, subject, variant.nodes), "Searching")
        slots = slots_of(subject, service.subject)
        slot = slots[whole_number(asked.pane, len(slots), "pane")]
        if slot.own.index is not None:
            raise GlassgraphError("A pinned example cannot be edited. Unpin it first.")
        count = subject.view.top or TESTED_ITEMS

        def test(report: Report) -> Trial:
            own, explanation = slot.ask.subject, service.results.explanation(slot.ask, report)
            return remove_top(own.case, own.index, explanation, count, report)

        task = Task(test, label="test of an explanation")
        earlier, originals = (subject.view.edits, slot.variant.nodes) if slot.variant else ((), None)
        output = output_words(slot.ask.subject.case, slot.ask.subject.index, slot.ask.subject.target)
        return Started(service.jobs.submit(task), partial(_tested, output, earlier, originals), "Testing")

    TRIAL.connect(app, service, start, Input("trial-asked", "data"))


def _outcome(subject: Subject, variant: Variant) -> list[Any]:
    if not subject.view.edits:
        return []
    before, after = (
        predict(one.case, one.index, variant.subject.target) for one in (subject, variant.subject)
    )
    rows = [
        html.Div(
            [html.Span(name, className="muted"), html.Strong(made.summary(subject.case))], className="spread"
        )
        for name, made in (("Before", before), ("After", after))
    ]
    steps = html.Ol([html.Li(words) for words in describe_edits(subject)], className="edits")
    return [steps, html.Div(rows, className="outcome" + " flipped" * (before.predicted != after.predicted))]


def _form(
    variant: Variant, drawn: list[int], kind: str | None, node: str | None, other: str | None
) -> list[Any]:
    """The options and value of the three lists, the text, and whether each of the last three fields shows."""
    origin = variant.origin
    directory = Directory(origin.case, origin.index)
    smiles = getattr(directory.graph, "smiles", None) if origin.case.featurize else None
    nodes_go, edges_go = (over in possible_deletions(directory) for over in ("nodes", "edges"))
    possible = {"smiles": smiles, "remove": nodes_go, "cut": edges_go, "join": edges_go, "set": True}
    kinds = {name: title for name, title in KINDS.items() if possible[name]}
    kind = kind if kind in kinds else next(iter(kinds))
    ids = range(directory.graph.num_nodes) if directory.depiction else directory.among(drawn)
    present = [id for id in ids if id not in variant.changes.removed]
    nodes = {str(id): directory.title(id) for id in present if kind != "remove" or id not in directory.focus}
    node = node if node in nodes else next(map(str, directory.focus), None) if kind != "remove" else None
    others, text = {}, smiles if kind == "smiles" else ""
    if node is not None and kind == "set":
        values = features_of(variant, int(node))
        others = {
            str(at): f"{directory.feature_name(int(node), at)} = {value:.3g}" for at, value in values.items()
        }
        text = f"{values[int(other)]:.6g}" if other is not None and other in others else ""
    elif node is not None and kind in ("cut", "join"):
        linked = variant.neighbours(int(node))
        ends = (
            sorted(linked)[: NODE_COUNTS[-1]]
            if kind == "cut"
            else sorted(set(present) - linked - {int(node)})
        )
        if directory.explained_edge is not None:
            ends = [id for id in ends if {id, int(node)} != set(directory.focus)]
        others = {str(id): f"to {directory.title(id)}" for id in ends}
    shown = (kind != "smiles", kind in ("cut", "join", "set"), kind in ("smiles", "set"))
    return [
        *(_options(kinds), kind, _options(nodes), node, _options(others), other if other in others else None),
        text,
        *("block" if visible else "none" for visible in shown),
    ]


def _options(labels: dict[str, str]) -> list[dict[str, str]]:
    return [{"value": value, "label": label} for value, label in labels.items()]


def _edit(verb: str, numbers: Sequence[int], originals: Array | None) -> str:
    """`originals` has the number that each node of an edited graph had before."""
    original = numbers if originals is None else originals[list(numbers)].tolist()
    return f"{verb}:{','.join(map(str, original))}"


def _ends(pairs: list[Pair]) -> list[int]:
    return [node for pair in pairs for node in pair]


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _tested(output: str, earlier: Sequence[str], originals: Array | None, trial: Trial) -> Any:
    verb, numbers = ("remove", trial.nodes) if trial.nodes else ("cut", _ends(trial.pairs))
    navigation.go(edits=[*earlier, _edit(verb, numbers, originals)])
    items = _count(len(trial.nodes or trial.pairs), "node" if trial.nodes else "edge")
    return note(
        f"Deleting the top {items} took the {output} from {number(trial.before)} to {number(trial.after)}. "
        f"As many at random take it to {number(trial.random)} on average."
    )


def _flipped(subject: Subject, originals: Array | None, flip: Flip) -> Any:
    case, before = subject.case, predict(subject.case, subject.index, subject.target)
    if flip.becomes is None:
        found = (
            "No deletion of edges changes"
            if flip.proven
            else "The search found no edges whose deletion changes"
        )
        changed = "the class" if case.task.picks_class else f"the answer for {before.name}"
        return note(f"{found} {changed}. Try changing a feature.")
    navigation.go(edits=[*subject.view.edits, _edit("cut", _ends(flip.pairs), originals)])
    proof = "No smaller set does." if flip.proven else "The search was greedy, so a smaller set may exist."
    becomes = answer_names(case, before.target, subject.index)[flip.becomes]
    parallel = " and all parallel ones" if flip.has_parallel_edges else ""
    return note(f"Deleting {_count(len(flip.pairs), 'edge')}{parallel} makes it {becomes}. {proof}")
