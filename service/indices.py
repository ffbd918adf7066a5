"""An index as people write it: `10`, `3,5`, `paper,10`, `user__pays__shop,4`, a name, or a SMILES."""

import re
from itertools import islice
from typing import Any

from ..case import Case
from ..errors import GlassgraphError
from .focus import typed_nodes
from .levels import Index as Index
from .levels import Parts, traits_of
from .molecules import canonical
from .per_case import per_case as per_case

MOST_RECOGNISED_MOLECULES = 5000
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def format_index(index: Index) -> str:
    if not isinstance(index, tuple):
        return str(index)
    return ",".join("__".join(part) if isinstance(part, tuple) else str(part) for part in index)


def parse_index(case: Case, text: str) -> Index:
    """The index that `text` stands for. Whether it is in range is for the case to say."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return int(text)
    parts = [part.strip() for part in text.strip("()").split(",")]
    if len(parts) > 1 and all(map(_NUMBER.fullmatch, parts)):
        return tuple(map(int, parts))
    first, _, last = (part.strip() for part in text.strip("()").rpartition(","))
    types = {name: name for name in getattr(case.data, "node_types", ())} | {
        "__".join(kind): kind for kind in getattr(case.data, "edge_types", ())
    }
    if first in types and _NUMBER.fullmatch(last):
        return types[first], int(last)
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
    """A class, a label or a regression column, by number or by name."""
    if text is None:
        return None
    known = list(case.class_names)
    if _NUMBER.fullmatch(text) and 0 <= int(text) < len(known):
        return int(text)
    if text in known:
        return known.index(text)
    raise GlassgraphError(
        f"Unknown {case.task.target_noun} {text!r}. "
        f"Give a number from 0 to {len(known) - 1}, or a name such as {known[0]!r}."
    )


def class_choices(case: Case, index: Index) -> dict[int, str]:
    """A graph may name its own classes, such as a question's candidates. Columns past those are padding."""
    own = getattr(case.graph(index), "class_names", None)
    return dict(enumerate(own if isinstance(own, list) else case.class_names))


@per_case
def _names(case: Case) -> dict[str, Index]:
    """Indices by name, as written and in lower case. The first of a name wins."""
    if case.task.is_about_nodes and case.node_names is None:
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
    if not case.task.is_about_nodes:
        name = getattr(case.graph(listed_twin(case, index)), "name", None)
        return name if isinstance(name, str) else None
    known: Any = case.node_names
    if known is not None and isinstance(index, int) and traits_of(case).counts == "nodes":
        return str(known[index])  # The usual case is kept quick, since a search names every node.
    parts = Parts.of(case, index)
    if known is None and parts.graph is not None:
        known = getattr(case.graph(index), "node_names", None)
    if known is None:
        return None
    names = []
    for key, node in typed_nodes(case, index, parts):
        if (own := known.get(key) if isinstance(known, dict) else known) is None:
            return None
        names.append(str(own[node]))
    return (" → " if traits_of(case).counts == "edges" else " – ").join(names)


def noun_of(case: Case) -> str:
    """What the case predicts for."""
    return "molecule" if case.featurize and not case.task.is_about_nodes else case.task.level


def title_of(case: Case, index: Index) -> str:
    """What the index is, in words, without its name."""
    index = listed_twin(case, index)
    if isinstance(index, str):
        return "Your molecule"
    parts, noun, traits = Parts.of(case, index), noun_of(case).capitalize(), traits_of(case)
    if not parts.numbers:
        return f"{noun} {index}"
    if isinstance(parts.type, tuple):
        noun = f"{noun} {' '.join(parts.type)}"
    elif parts.type:
        noun = parts.type
    title = f"{noun} {' – '.join(map(str, parts.numbers[: traits.ends]))}"
    if parts.graph is not None:
        title += f" of graph {parts.graph}"
    return title + "".join(f", occurrence {which}" for which in parts.numbers[traits.ends :])
