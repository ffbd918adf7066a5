"""The text behind a graph: a sentence with its tree, or a question's documents. And the user's own text."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any, Literal

from ..case import Case
from ..errors import GlassgraphError
from ..graphs.conllu import RELATIONS
from ..graphs.mentions import LINK_TYPES, each_question
from ..graphs.propositions import ARC_TYPES, each_proposition
from .indices import format_index
from .jobs import Job, Report, Task
from .service import Service
from .subject import Subject

MOST_CHARACTERS = 2_000_000
MOST_EDGES = 2_000_000

Kind = Literal["sentence", "documents"]


@dataclass(frozen=True)
class Word:
    text: str
    index: str
    """Explains this word's role."""
    role: str | None
    labelled: str | None
    """The true role, where it is known and the model gives another."""
    as_predicate: str | None
    """The index that makes this word the predicate."""


@dataclass(frozen=True)
class Arc:
    head: int
    dependent: int
    label: str
    level: int
    """From 1. An arc lies above the shorter ones that it overlaps."""


@dataclass(frozen=True)
class Tree:
    graph: int
    words: list[Word]
    arcs: list[Arc]
    predicate: int
    argument: int
    neighbours: tuple[str | None, str | None]
    """Indices in the sentences before and after."""


@dataclass(frozen=True)
class Passage:
    text: str
    mentions: list[int]
    """Several where mentions overlap, as "empire" and "german empire" do."""
    is_subject: bool
    is_answer: bool


@dataclass(frozen=True)
class Documents:
    graph: int
    passages: list[list[Passage]]
    neighbours: tuple[str | None, str | None]


def kind_of(case: Case) -> Kind | None:
    names = list(case.edge_type_names or ())
    if names not in (ARC_TYPES, LINK_TYPES) or not isinstance(case.data, list):
        return None
    graph = case.graph(case.default_index)
    if case.task == "node_classification" and all(name in graph for name in ("predicate", "node_names")):
        return "sentence"
    return "documents" if case.task == "graph_classification" and "documents" in graph else None


def tree_of(subject: Subject) -> Tree:
    assert isinstance(subject.index, tuple)
    case, (position, argument) = subject.case, subject.index
    graph, graphs = case.data[position], case.data

    def run(step: int) -> list[int]:
        others = range(position, len(graphs) if step > 0 else -1, step)
        # A sentence's predicates are in order, which tells it from a repeat of itself.
        pairs = takewhile(lambda pair: _are_siblings(*(graphs[at] for at in sorted(pair))), pairwise(others))
        return [further for _, further in pairs]

    siblings = sorted([*run(-1), position, *run(1)])
    predicates = {_predicate(graphs[other]): _first_argument(case, other) for other in siblings}
    words = []
    for word, (text, role) in enumerate(zip(graph.node_names, _roles(case, position), strict=True)):
        label = case.label((position, word))
        words.append(
            Word(
                text,
                format_index((position, word)),
                role=case.class_names[role] if role else None,
                labelled=case.class_names[label] if isinstance(label, int) and label != role else None,
                as_predicate=predicates.get(word),
            )
        )
    before, after = (
        _first_argument(case, other) if 0 <= other < len(graphs) else None
        for other in (siblings[0] - 1, siblings[-1] + 1)
    )
    return Tree(position, words, _arcs(graph), _predicate(graph), argument, (before, after))


def documents_of(subject: Subject) -> Documents:
    assert isinstance(subject.index, int)
    case, position = subject.case, subject.index
    graph, spans = case.graph(position), defaultdict(list)
    answers = (graph.candidate == case.predict(position).argmax()).tolist()
    subjects = graph.is_subject.tolist()
    for mention, (document, start, stop) in enumerate(graph.spans.tolist()):
        spans[document].append((mention, start, stop))

    def passages(text: str, own: list[tuple[int, int, int]]) -> list[Passage]:
        cuts = sorted({0, len(text), *(end for _, *ends in own for end in ends)})
        covered = [(text[a:b], [m for m, start, stop in own if start <= a < stop]) for a, b in pairwise(cuts)]
        return [
            Passage(words, found, any(subjects[m] for m in found), any(answers[m] for m in found))
            for words, found in covered
        ]

    before, after = (str(at) if 0 <= at < len(case.data) else None for at in (position - 1, position + 1))
    return Documents(
        position, [passages(text, spans[at]) for at, text in enumerate(graph.documents)], (before, after)
    )


def open_text(service: Service, subject: Subject, text: object) -> Job[dict[str, Any]]:
    """Offers the subject's model on the user's CoNLL-U or WikiHop text. The result is the view to go to."""
    service.require_writable("Explaining your own text")
    case, kind = subject.case, kind_of(subject.case)
    if kind is None:
        raise GlassgraphError(f"{case.name!r} reads no text. Open the case srl or qa first.")
    if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
        raise GlassgraphError(too_long())

    def work(report: Report) -> dict[str, Any]:
        graphs, edges = [], 0
        for graph in (each_proposition if kind == "sentence" else each_question)(text, "Your text"):
            graphs.append(graph)
            if (edges := edges + graph.num_edges) > MOST_EDGES:
                raise GlassgraphError(f"Your text makes more than {MOST_EDGES:,} edges. Give less at a time.")
            report(edges / MOST_EDGES)
        own = case.with_data(graphs, name=f"{case.name.removesuffix(', your text')}, your text")
        index = _first_argument(own, 0) if kind == "sentence" else "0"
        return {"case": service.cases.offer_in_passing(own), "index": index, "methods": subject.view.methods}

    return service.jobs.submit(Task(work, priority="slow", label="reading a text"))


def too_long() -> str:
    return f"Give up to {MOST_CHARACTERS:,} characters at a time."


def _predicate(graph: Any) -> int:
    return int(graph.predicate.byte().argmax())


def _are_siblings(earlier: Any, later: Any) -> bool:
    return bool(earlier.node_names == later.node_names and _predicate(earlier) < _predicate(later))


def _roles(case: Case, position: int) -> list[int]:
    words = [(position, word) for word in range(case.data[position].num_nodes)]
    roles: list[int] = case.predict_many(words).argmax(dim=1).tolist()
    return roles


def _first_argument(case: Case, position: int) -> str:
    found = (word for word, role in enumerate(_roles(case, position)) if role)
    return format_index((position, next(found, _predicate(case.data[position]))))


def _arcs(graph: Any) -> list[Arc]:
    edges = zip(graph.edge_index.T.tolist(), graph.edge_type.tolist(), strict=True)
    downward = [(head, dependent, RELATIONS[kind // 2]) for (head, dependent), kind in edges if kind % 2 == 0]
    heights, arcs = [0] * graph.num_nodes, []
    for head, dependent, label in sorted(downward, key=lambda arc: abs(arc[0] - arc[1])):
        left, right = sorted((head, dependent))
        level = 1 + max(heights[left:right])
        heights[left:right] = [level] * (right - left)
        arcs.append(Arc(head, dependent, label, level))
    return arcs
