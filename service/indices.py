"""An index as people write it: `10`, `3,5`, `paper,10`, a name, or a SMILES."""

import re
import threading
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..case import Case
from ..errors import GlassgraphError
from .molecules import canonical

Index = int | str | tuple[Any, ...]
Found = TypeVar("Found")

MOST_RECOGNISED_MOLECULES = 5000
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def format_index(index: Index) -> str:
    return ",".join(map(str, index)) if isinstance(index, tuple) else str(index)


def parse_index(case: Case, text: str) -> Index:
    """The index that `text` stands for. Whether it is in range is for the case to say."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return int(text)
    first, comma, last = (part.strip() for part in text.strip("()").rpartition(","))
    if comma and _NUMBER.fullmatch(last):
        if _NUMBER.fullmatch(first):
            return int(first), int(last)
        if first in getattr(case.data, "node_types", ()):
            return first, int(last)
    named = _names(case)
    for spelling in (text, text.casefold()):
        if spelling in named:
            return named[spelling]
    if case.featurize is not None:
        return text
    raise GlassgraphError(
        f"Nothing in {case.name!r} is called {text!r}. "
        f"Give an index such as {format_index(case.default_index)}."
    )


def parse_class(case: Case, text: str | None) -> int | None:
    """A class or regression column, by number or by name."""
    if text is None:
        return None
    known = list(case.class_names)
    if _NUMBER.fullmatch(text) and 0 <= int(text) < len(known):
        return int(text)
    if text in known:
        return known.index(text)
    raise GlassgraphError(
        f"Unknown {'class' if case.is_classification else 'output'} {text!r}. "
        f"Give a number from 0 to {len(known) - 1}, or a name such as {known[0]!r}."
    )


def class_choices(case: Case, index: Index) -> dict[int, str]:
    """A graph may name its own classes, such as a question's candidates. Columns past those are padding."""
    own = getattr(case.graph(index), "class_names", None)
    return dict(enumerate(own if isinstance(own, list) else case.class_names))


def per_case(find: Callable[[Case], Found]) -> Callable[[Case], Found]:
    """Remembers one answer for each case, for as long as the case lives."""
    answers: WeakKeyDictionary[Case, Found] = WeakKeyDictionary()
    locks: WeakKeyDictionary[Case, threading.Lock] = WeakKeyDictionary()

    def remembered(case: Case) -> Found:
        with locks.setdefault(case, threading.Lock()):
            if case not in answers:
                answers[case] = find(case)
        return answers[case]

    return remembered


@per_case
def _names(case: Case) -> dict[str, Index]:
    """Indices by name, as written and in lower case. The first of a name wins."""
    if case.level != "graph" and case.node_names is None:
        return {}
    named = [(name, index) for index in case.indices() if (name := name_of(case, index))][::-1]
    return {name.casefold(): index for name, index in named} | dict(named)


@per_case
def _molecules(case: Case) -> dict[str | None, Index]:
    listed = islice(case.indices(), MOST_RECOGNISED_MOLECULES)
    return {canonical(getattr(case.graph(index), "smiles", "")): index for index in listed}


def listed_twin(case: Case, index: Index) -> Index:
    """Where the case lists a typed molecule, however spelled, and so may know its name and label."""
    return _molecules(case).get(canonical(index), index) if isinstance(index, str) else index


def name_of(case: Case, index: Index) -> str | None:
    if case.level == "graph":
        name = getattr(case.graph(listed_twin(case, index)), "name", None)
        return name if isinstance(name, str) else None
    known: Any = case.node_names
    if known is None and isinstance(index, tuple) and case.level == "node":
        known = getattr(case.graph(index), "node_names", None)
    if known is None:
        return None
    if not isinstance(index, tuple):
        return str(known[index])
    if isinstance(known, dict):
        return str(known[index[0]][index[1]]) if index[0] in known else None
    return " – ".join(str(known[node]) for node in index) if case.level == "link" else str(known[index[1]])


def title_of(case: Case, index: Index) -> str:
    """What the index is, in words, without its name."""
    index = listed_twin(case, index)
    if isinstance(index, str):
        return "Your molecule"
    if not isinstance(index, tuple):
        return f"{'Molecule' if case.featurize else case.level.capitalize()} {index}"
    if case.level == "link":
        return f"Link {index[0]} – {index[1]}"
    return f"{index[0]} {index[1]}" if isinstance(index[0], str) else f"Node {index[1]} of graph {index[0]}"
