"""Which predictions a study looks at, and their explanations in batches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field as setting

from ..case import Case
from ..engine.field import Progress
from ..errors import GlassgraphError, unknown
from ..explainers.method import Seed
from ..explanation import Explanation
from .study import StudySettings

Count = Annotated[int, setting(ge=1, description="At most this many predictions, drawn at random.")]

_BLOCK = 256


class SampleSettings(StudySettings):
    split: str | None = setting(
        None, description='A split, or "all". By default the test split, if there is one.'
    )
    count: Count = 20_000
    seed: Seed = 0


def pool(case: Case, split: str | None) -> list[Any]:
    if split is None:
        split = "test" if "test" in case.splits else "all"
    if split not in ("all", *case.splits):
        raise unknown("split", split, [*case.splits, "all"])
    indices = case.indices(split if split in case.splits else None)
    if not indices:
        raise GlassgraphError(
            f"A study needs at least one prediction, and the split {split!r} is empty. Choose another."
        )
    return indices


def draw(indices: Sequence[Any], count: int, seed: int) -> list[Any]:
    """In their own order, so that neighbours share a recording."""
    return [indices[at] for at in np.sort(np.random.default_rng(seed).permutation(len(indices))[:count])]


def sample(case: Case, settings: SampleSettings) -> list[Any]:
    return draw(pool(case, settings.split), settings.count, settings.seed)


def _label(case: Case, index: Any, target: int | None) -> Any:
    label = case.label(index)
    if label is None or case.task.picks_class:
        return label
    if np.size(label) != len(case.class_names):
        raise GlassgraphError(
            f"This study needs a label for each of {len(case.class_names)} outputs, not {np.size(label)}."
        )
    return label if target is None or case.task.truth_of(label, target) is not None else None


def labelled(case: Case, settings: SampleSettings, target: int | None = None) -> dict[Any, Any]:
    """A sample of the predictions whose label is known, at least in the column `target`, with the labels."""
    indices, found = pool(case, settings.split), {}
    for at in np.random.default_rng(settings.seed).permutation(len(indices)):
        if (label := _label(case, indices[at], target)) is not None:
            found[at] = label
        if len(found) == settings.count:
            break
    if not found:
        which = "" if target is None else f" for {case.class_names[target]!r}"
        raise GlassgraphError(
            f"This study needs labels{which}, and that split has none. Choose another `split`."
        )
    return {indices[at]: found[at] for at in sorted(found)}


def explain_all(
    case: Case, indices: Sequence[Any], method: str, progress: Progress, **settings: Any
) -> Iterator[Explanation]:
    """In batches, with progress between them."""
    for start in range(0, len(indices), _BLOCK):
        progress(start / len(indices))
        yield from (
            result.flat for result in case.explain_many(indices[start : start + _BLOCK], method, **settings)
        )


def stage(progress: Progress, start: float, stop: float) -> Progress:
    return lambda fraction: progress(start + (stop - start) * fraction)


def names_for(given: Any, count: int, kind: str) -> list[str]:
    """The user's names for feature columns, and numbers where those run out."""
    known = [] if given is None or isinstance(given, Mapping) else list(map(str, given))[:count]
    return known + [f"{kind} {column}" for column in range(len(known), count)]
