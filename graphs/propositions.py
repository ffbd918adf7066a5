"""Semantic role labelling: one graph for each predicate of a sentence, whose nodes are its words."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from ..settings import read_settings
from .conllu import PARTS_OF_SPEECH, RELATIONS, Sentence, parse_conllu
from .graph_set import GraphSet
from .sources import is_present, locate
from .words import hashed, read_text

# PropBank's roles with at least 50 uses in the training file.
ROLES = [
    "No role",
    *"ARG0 ARG1 ARG2 ARG3 ARG4".split(),
    *(
        f"ARGM-{kind}"
        for kind in "ADJ ADV CAU COM CXN DIR DIS EXT GOL LOC LVB MNR MOD NEG PRD PRP PRR TMP".split()
    ),
    *"C-ARG1 C-ARG2 C-ARGM-CXN C-V R-ARG0 R-ARG1 R-ARGM-LOC".split(),
    "Another role",
]
WORD_FEATURES = ["word", "lemma", "part of speech", "is the predicate"]
ARC_TYPES = [f"{label} ({way})" for label in RELATIONS for way in ("to dependent", "to head")]
WORD_BUCKETS, LEMMA_BUCKETS = 4096, 8192
# Of the training file's 12,500, so that the case opens quickly.
_TRAINING_SENTENCES_SHOWN = 1_500

_ROLE_NUMBERS = {None: 0} | {role: number for number, role in enumerate(ROLES)}
_RELATION_NUMBERS = {label: number for number, label in enumerate(RELATIONS)}


def propositions(sentence: Sentence) -> list[Data]:
    """A graph for each of the marked predicates, or else for the verbs, or else for the root.

    Arc k is edge 2k, from head to dependent, and edge 2k + 1, back. `y` is −1 where no roles are given.
    """
    verbs = [position for position, tag in enumerate(sentence.tags) if tag in ("VERB", "AUX")]
    rows = np.array(
        [
            (hashed(word, WORD_BUCKETS), hashed(lemma, LEMMA_BUCKETS), PARTS_OF_SPEECH.index(tag), 0)
            for word, lemma, tag in zip(sentence.words, sentence.lemmas, sentence.tags, strict=True)
        ]
    )
    edges = [
        edge
        for word, (head, label) in enumerate(zip(sentence.heads, sentence.relations, strict=True))
        if head >= 0
        for edge in (
            (head, word, 2 * _RELATION_NUMBERS[label]),
            (word, head, 2 * _RELATION_NUMBERS[label] + 1),
        )
    ]
    table = torch.from_numpy(np.array(edges, dtype=np.int64).reshape(-1, 3).T.copy())
    edge_index, edge_type = table[:2], table[2]
    graphs = []
    for predicate in sentence.roles or verbs or [sentence.heads.index(-1)]:
        x, words = rows.copy(), sentence.words
        x[predicate, -1] = 1
        roles = [_ROLE_NUMBERS.get(role, len(ROLES) - 1) for role in sentence.roles.get(predicate, [])]
        graphs.append(
            Data(
                x=torch.from_numpy(x),
                edge_index=edge_index,
                edge_type=edge_type,
                y=torch.from_numpy(np.array(roles or [-1] * len(x))),
                predicate=torch.from_numpy(x[:, -1] > 0),
                node_names=words,
                name=" ".join([*words[:predicate], f"[{words[predicate]}]", *words[predicate + 1 :]]),
            )
        )
    return graphs


def from_conllu(text: str, name: str = "The CoNLL-U text") -> list[Data]:
    """The graphs of every sentence, ready for `case.with_data`."""
    return list(each_proposition(text, name))


def each_proposition(text: str, name: str) -> Iterator[Data]:
    return (graph for sentence in parse_conllu(text, name) for graph in propositions(sentence))


def own_sentences() -> Iterator[Sentence]:
    return _sentences(Path(__file__).with_name("sentences.conllu"))


def training_file() -> Path | None:
    """It has no pinned download, so only the data folder can hold it."""
    folder = read_settings().data
    return min(folder.glob("up-english-ewt/en_ewt-up-train*.conllu*"), default=None) if folder else None


def read_propositions(training: Path | None, limit: int | None = None) -> GraphSet:
    """Our own sentences, then `limit` training sentences, then the published development and test files."""
    development, test = locate("up-english-ewt")
    parts = {"train": islice(_sentences(training), limit)} if training else {}
    return _proposition_set(parts | {"val": _sentences(development), "test": _sentences(test)})


def read_propositions_at_hand() -> GraphSet:
    if is_present("up-english-ewt"):
        return read_propositions(training_file(), _TRAINING_SENTENCES_SHOWN)
    return _proposition_set({})


def _sentences(path: Path) -> Iterator[Sentence]:
    return parse_conllu(read_text(path), path.name)


def _proposition_set(parts: dict[str, Iterator[Sentence]]) -> GraphSet:
    graphs: list[Data] = []
    splits = {}
    for split, sentences in ({"examples": own_sentences()} | parts).items():
        start = len(graphs)
        graphs += (graph for sentence in sentences if sentence.roles for graph in propositions(sentence))
        splits[split] = list(range(start, len(graphs)))
    return GraphSet(
        graphs, class_names=ROLES, feature_names=WORD_FEATURES, edge_type_names=ARC_TYPES, splits=splits
    )
