"""Generated questions whose answer lies at the end of a chain through two documents.

Each question has a small world of such chains, all alike, and asks for one of them drawn at random. So
neither an entity's name nor how often it is mentioned says whether it is the answer.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from torch_geometric.data import Data

from .mentions import mention_graph
from .wikihop import Record


@dataclass(frozen=True)
class _Kind:
    pronouns: list[str]
    facts: dict[str, list[str]]
    """For each relation, ways to say it."""


_FILM = _Kind(
    ["It"],
    {
        "director": ["is a film directed by", "was directed by"],
        "composer": ["is a film with music by", "was scored by"],
    },
)
_PERSON = _Kind(
    ["She", "He"],
    {
        "birthplace": ["was born in", "is a native of"],
        "residence": ["has long lived in", "now works and lives in"],
    },
)
_TOWN = _Kind(
    ["It"],
    {
        "province": ["is a town in", "belongs to the province of"],
        "river": ["lies on the river", "is a port on the"],
    },
)
_ASIDES = ["is often confused with", "trades with", "is far from"]
_SYLLABLES = (
    "al bar cor dun el fen gar hol is jor kel lim mar nor ol pra quin ros sel tor ul ven wic yar".split()
)


def generate_chains(count: int, seed: int) -> list[Data]:
    chance = random.Random(seed)
    return [_question(chance) for _ in range(count)]


def _question(chance: random.Random) -> Data:
    names = _names(chance)
    first_kind, second_kind = chance.choice([(_FILM, _PERSON), (_PERSON, _TOWN)])
    documents: dict[str, str] = {}

    def describe(name: str, kind: _Kind) -> dict[str, str]:
        facts = {relation: next(names) for relation in chance.sample([*kind.facts], chance.randint(1, 2))}
        speakers = [name, chance.choice([name, *kind.pronouns * 2])]
        documents[name] = " ".join(
            f"{speaker} {chance.choice(kind.facts[relation])} {other}."
            for speaker, (relation, other) in zip(speakers, facts.items(), strict=False)
        )
        return facts

    chains = [
        (head, f"{first}_{second}", bridge, end)
        for head in [next(names) for _ in range(3)]
        for first, bridge in describe(head, first_kind).items()
        for second, end in describe(bridge, second_kind).items()
    ]
    ends = [chain[-1] for chain in chains]
    asides = [f" {chance.choice(_ASIDES)} ".join(chance.sample(ends, 2)) + "." for _ in range(2)]
    supports = [*documents.values(), *asides]
    chance.shuffle(supports)

    subject, relation, bridge, answer = chance.choice(chains)
    candidates = sorted({*documents, *ends} - {subject})
    graph = mention_graph(
        Record(query=f"{relation} {subject}", supports=supports, candidates=candidates, answer=answer)
    )
    one, two = (supports.index(documents[name]) for name in (subject, bridge))
    middle = candidates.index(bridge)
    _plant(graph, [(one, -1), (one, middle), (two, middle), (two, candidates.index(answer))])
    return graph


def _plant(graph: Data, steps: list[tuple[int, int]]) -> None:
    """Marks the edges from each step's mentions to the next's. A step is a document and an entity."""
    document, entity = graph.spans[:, 0].numpy(), graph.candidate.numpy()
    sender, receiver = graph.edge_index.numpy()
    members = [(document == step[0]) & (entity == step[1]) for step in steps]
    truth = graph.edge_truth.numpy()
    for before, after in pairwise(members):
        truth |= before[sender] & after[receiver]


def _names(chance: random.Random) -> Iterator[str]:
    size = len(_SYLLABLES)
    for number in chance.sample(range(size**2), 21):
        yield (_SYLLABLES[number // size] + _SYLLABLES[number % size]).capitalize()
