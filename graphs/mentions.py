"""A question's graph (De Cao et al. 2019): its nodes are the mentions of the subject and the candidates."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .wikihop import MAX_CANDIDATES, TOKEN, Record, parse_wikihop, tokens
from .words import hashed

MAX_MENTIONS = 500
BUCKETS = 4096
QUESTION_WORDS = 6

LINK_TYPES = ["MATCH", "DOC-BASED", "COREF", "COMPLEMENT"]
CANDIDATES = [f"Candidate {number}" for number in range(1, MAX_CANDIDATES + 1)]
MENTION_FEATURES = [
    "is the subject",
    "first word",
    "last word",
    *(f"word {distance} before" for distance in (3, 2, 1)),
    "word after",
    *(f"question word {number}" for number in range(1, QUESTION_WORDS + 1)),
]

_PRONOUNS = frozenset({"He", "She", "It", "They", "His", "Her", "Its", "Their"})
_ARTICLES = frozenset({"the", "a", "an", '"'})
_SENTENCE_ENDS = frozenset(".!?")
_DIGIT = re.compile(r"\d")


class Mention(NamedTuple):
    document: int
    start: int
    stop: int
    """In characters, as is `start`."""
    entity: int
    """The candidate's position, or −1 for a subject that is no candidate."""
    is_subject: bool
    words: list[str]
    """Its first and last word, the three before it and the one after."""


def find_mentions(record: Record) -> list[Mention]:
    """Every match of whole tokens, in any case, and the pronouns that stand for a document's topic."""
    subject = tokens(record.subject)
    entities = {subject: -1} | {
        tokens(name): number for number, name in [*enumerate(record.candidates)][::-1]
    }
    by_first_word = defaultdict(list)
    for name in sorted(entities, key=len, reverse=True):
        by_first_word[name[0]].append(name)
    starters = {*by_first_word, *map(str.lower, _PRONOUNS)}

    mentions = []
    for document, text in enumerate(record.supports):
        found = list(TOKEN.finditer(text))
        words = tuple(token.group().lower() for token in found)
        around, topic = ("", "", "", *words, ""), None
        for first, word in enumerate(words):
            if word not in starters:
                continue
            names = [name for name in by_first_word.get(word, ()) if words[first : first + len(name)] == name]
            spans = [(name, first + len(name) - 1) for name in names]
            if names and topic is None and first <= 2 and _ARTICLES.issuperset(words[:first]):
                topic = names[0]
            elif (
                topic
                and not names
                and found[first].group() in _PRONOUNS
                and words[first - 1] in _SENTENCE_ENDS
            ):
                spans = [(topic, first)]
            for name, last in spans:
                context = [word, words[last], *around[first : first + 3], around[last + 4]]
                start, stop = found[first].start(), found[last].end()
                mentions.append(Mention(document, start, stop, entities[name], name == subject, context))
            if len(mentions) > MAX_MENTIONS:
                raise _refusal(record, f"has more than {MAX_MENTIONS} mentions. Leave out some documents")
    if all(mention.entity < 0 for mention in mentions):
        raise _refusal(record, "has no document that mentions a candidate. Check their spelling")
    return mentions


def mention_graph(record: Record) -> Data:
    """`spans` holds each mention's document and its first and last character, the last one excluded."""
    mentions = find_mentions(record)
    table = np.array([mention[:5] for mention in mentions], dtype=np.int64)
    same_document, same_entity = (column[:, None] == column for column in (table[:, 0], table[:, 3]))
    linked = np.stack(
        [
            same_entity & ~same_document,
            same_document,
            same_entity & same_document,
            ~same_entity & ~same_document,
        ]
    )
    edges = torch.from_numpy(np.stack((linked & ~np.eye(len(mentions), dtype=bool)).nonzero()))
    question = [*record.relation.split("_"), *[""] * QUESTION_WORDS][:QUESTION_WORDS]
    asked = [*map(_number, question)]
    rows = [[mention.is_subject, *map(_number, mention.words), *asked] for mention in mentions]
    return Data(
        x=torch.from_numpy(np.array(rows, dtype=np.int64)),
        edge_index=edges[1:],
        edge_type=edges[0],
        y=torch.tensor([record.answer_number]),
        candidate=torch.from_numpy(table[:, 3].copy()),
        is_subject=torch.from_numpy(table[:, 4] > 0),
        spans=torch.from_numpy(table[:, :3].copy()),
        edge_truth=torch.zeros(edges.size(1), dtype=torch.bool),
        documents=record.supports,
        class_names=record.candidates,
        node_names=[record.supports[mention.document][mention.start : mention.stop] for mention in mentions],
        name=f"{record.subject}: {record.relation.replace('_', ' ')}?",
    )


def from_wikihop(text: str, name: str = "The WikiHop text") -> list[Data]:
    """The graph of every record, ready for `case.with_data`."""
    return list(each_question(text, name))


def each_question(text: str, name: str) -> Iterator[Data]:
    for number, record in enumerate(parse_wikihop(text, name), start=1):
        try:
            yield mention_graph(record)
        except GlassgraphError as error:
            raise GlassgraphError(f"{name}, record {number}: {error}") from None


@lru_cache(1 << 16)
def _number(word: str) -> int:
    """All years look alike, and so do all days of the month."""
    return hashed(_DIGIT.sub("0", word), BUCKETS) if word else 0


def _refusal(record: Record, cause: str) -> GlassgraphError:
    return GlassgraphError(f"The question {record.query!r:.80} {cause}.")
