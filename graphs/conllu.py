"""Reads dependency trees in CoNLL-U, with the role columns of Universal Propositions where there are any."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from ..errors import GlassgraphError

MAX_WORDS = 300

PARTS_OF_SPEECH = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()
# Universal Dependencies 2, with the subtypes common in English. Any other subtype counts as its type.
RELATIONS = (
    "acl acl:relcl advcl advmod amod appos aux aux:pass case cc cc:preconj ccomp clf compound compound:prt "
    "conj cop csubj dep det det:predet discourse dislocated expl fixed flat goeswith iobj list mark nmod "
    "nmod:npmod nmod:poss nmod:tmod nsubj nsubj:pass nummod obj obl obl:npmod obl:tmod orphan parataxis "
    "punct reparandum vocative xcomp"
).split()

_KNOWN_RELATIONS = frozenset(RELATIONS)
_COLUMNS = 10
_BLANK = ("_", "", "-")
# A contraction's own line, such as 3-4, and an empty node, such as 10.1, are not in the tree.
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    lemmas: list[str]
    tags: list[str]
    heads: list[int]
    """The position of each word's head, from 0. The root has −1."""
    relations: list[str]
    roles: dict[int, list[str | None]]
    """For each marked predicate, by position, the role of every word."""


class _Fault(Exception):
    """A line number, and what is wrong there."""


def parse_conllu(text: str, name: str = "The CoNLL-U text") -> Iterator[Sentence]:
    lines = enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1)
    found = False
    for _, block in groupby(lines, key=lambda line: not line[1].strip()):
        rows = [(number, _fields(line)) for number, line in block if line.lstrip()[:1] not in ("", "#")]
        if rows := [row for row in rows if not _NOT_A_WORD.fullmatch(row[1][0])]:
            try:
                yield _sentence(rows)
            except _Fault as fault:
                raise GlassgraphError(f"{name}, line {fault.args[0]}: {fault.args[1]}") from None
            found = True
    if not found:
        raise GlassgraphError(f"{name} holds no sentence. Give one word a line, in ten columns.")


def _fields(line: str) -> list[str]:
    """Copying from a page or a terminal turns tabs into spaces."""
    return [field.strip() for field in line.strip().split("\t")] if "\t" in line else line.split()


def _sentence(rows: list[tuple[int, list[str]]]) -> Sentence:
    heads, relations = [], []
    for position, (line, fields) in enumerate(rows, start=1):
        if len(fields) < _COLUMNS:
            raise _Fault(
                line,
                f"a word needs {_COLUMNS} columns with tabs between them, and this line has {len(fields)}. "
                "Give a dependency parser's output, with _ in an empty column.",
            )
        if fields[0] != str(position):
            raise _Fault(
                line,
                f"word {position} should come here, not {fields[0]!r:.30}. "
                "Number the words from 1, and leave an empty line between sentences.",
            )
        if position > MAX_WORDS:
            raise _Fault(line, f"the sentence has more than {MAX_WORDS} words. Split it.")
    for line, fields in rows:
        tag, head = fields[3], fields[6]
        if tag not in PARTS_OF_SPEECH:
            raise _Fault(
                line,
                f"{tag!r:.30} in column 4 is not a universal part of speech. "
                f"Choose from: {', '.join(PARTS_OF_SPEECH)}.",
            )
        if not (head.isdecimal() and len(head) < 9 and int(head) <= len(rows)):
            raise _Fault(
                line,
                f"the head {head!r:.30} in column 7 is no word of this sentence. "
                f"Give a number from 1 to {len(rows)}, or 0 for the root.",
            )
        heads.append(int(head) - 1)
        relations.append("root" if heads[-1] < 0 else _relation(line, fields[7]))
    _check_tree(heads, [line for line, _ in rows])
    return Sentence(
        words=[fields[1] for _, fields in rows],
        lemmas=[fields[1] if fields[2] in _BLANK else fields[2] for _, fields in rows],
        tags=[fields[3] for _, fields in rows],
        heads=heads,
        relations=relations,
        roles=_roles(rows),
    )


def _relation(line: int, label: str) -> str:
    for known in (label, label.partition(":")[0]):
        if known in _KNOWN_RELATIONS:
            return known
    raise _Fault(
        line,
        f"{label!r:.30} in column 8 is not a relation of Universal Dependencies 2 for a word with a head. "
        "Use a parser that gives labels such as nsubj, obj and obl.",
    )


def _check_tree(heads: list[int], lines: list[int]) -> None:
    rooted = {-1}
    for start in range(len(heads)):
        path, word = set(), start
        while word not in rooted:
            if word in path:
                raise _Fault(
                    lines[word], f"the heads of word {word + 1} lead back to it. Make column 7 a tree."
                )
            path.add(word)
            word = heads[word]
        rooted |= path


def _roles(rows: list[tuple[int, list[str]]]) -> dict[int, list[str | None]]:
    """Column 11 names each predicate's sense, and one column of roles follows for each predicate."""
    extras = [fields[_COLUMNS:] for _, fields in rows]
    predicates = [position for position, extra in enumerate(extras) if extra and extra[0] not in _BLANK]
    for (line, _), extra in zip(rows, extras, strict=True):
        missing = bool(predicates) and len(extra) <= len(predicates)
        if missing or any(field not in _BLANK for field in extra[1 + len(predicates) :]):
            raise _Fault(
                line,
                f"column 11 marks {len(predicates)} of the words as predicates, so each line needs "
                f"{_COLUMNS + 1 + len(predicates)} columns, and this one has {_COLUMNS + len(extra)}. "
                f"Give a column of roles for each predicate, or only the first {_COLUMNS} columns.",
            )
    return {
        predicate: [None if extra[column] in (*_BLANK, "V") else extra[column] for extra in extras]
        for column, predicate in enumerate(predicates, start=1)
    }
