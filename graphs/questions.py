"""The data of the question-answering case: generated questions, real ones, or a WikiHop file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from ..errors import GlassgraphError
from .chains import generate_chains
from .graph_set import GraphSet
from .mentions import CANDIDATES, LINK_TYPES, MENTION_FEATURES, find_mentions, mention_graph
from .sources import is_present
from .splits import consecutive
from .twowiki import read_twowiki
from .wikihop import Record, parse_wikihop
from .words import read_text

_HELD_OUT = {"test": 500, "val": 200}
_TRAINING_SHOWN = 1_000
_LEAST_RECORDS = 10


def read_questions(training: int = _TRAINING_SHOWN, real: bool | None = None) -> GraphSet:
    """The generated questions come first, so they have the same positions with and without the real ones."""
    sizes = _HELD_OUT | {"train": training}
    parts = {split: generate_chains(size, seed) for seed, (split, size) in enumerate(sizes.items())}
    if is_present("2wikimultihopqa") if real is None else real:
        parts |= {f"2wiki-{split}": [*map(mention_graph, part)] for split, part in read_twowiki().items()}
    graphs: list[Data] = []
    splits = {}
    for split, part in parts.items():
        splits[split] = list(range(len(graphs), len(graphs) + len(part)))
        graphs += part
    return question_set(graphs, splits)


def read_wikihop_file(path: Path) -> tuple[GraphSet, int]:
    """The last two tenths validate and test. Also counts the records that have no graph, and are left out."""
    records, usable = parse_wikihop(read_text(path), path.name), []
    for number, record in enumerate(records, start=1):
        if not record.answer:
            raise GlassgraphError(f"{path.name}, record {number}: there is no `answer`. Training needs one.")
        with suppress(GlassgraphError):
            find_mentions(record)
            usable.append(record)
    if len(usable) < _LEAST_RECORDS:
        raise GlassgraphError(
            f"{path.name} has {len(usable)} usable records. Training needs at least {_LEAST_RECORDS}."
        )
    tenth = len(usable) // 10
    splits = consecutive(len(usable) - 2 * tenth, tenth, tenth)
    return question_set(_BuiltOnDemand(usable), splits), len(records) - len(usable)


def question_set(graphs: list[Data], splits: dict[str, list[int]]) -> GraphSet:
    return GraphSet(
        graphs,
        class_names=CANDIDATES,
        feature_names=MENTION_FEATURES,
        edge_type_names=LINK_TYPES,
        splits=splits,
    )


class _BuiltOnDemand(list[Any]):
    """The graphs are complete, so those of a whole WikiHop file would not fit in memory together."""

    def __init__(self, records: Sequence[Record]) -> None:
        super().__init__(records)

    def __getitem__(self, position: Any) -> Any:
        return mention_graph(super().__getitem__(position))

    def __iter__(self) -> Iterator[Data]:
        return map(mention_graph, super().__iter__())
