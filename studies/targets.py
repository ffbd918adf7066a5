"""Which label or value a study looks at, where a model has several that do not compete."""

from typing import Annotated

from pydantic import Field as setting

from ..case import Case
from ..engine.indexing import whole_number
from ..errors import GlassgraphError, unknown

Choice = int | str | None
Target = Annotated[
    Choice,
    setting(
        description="Of several labels or outputs: which, by name or number. By default each prediction's "
        "likeliest label, or the first output."
    ),
]


def has_several(case: Case) -> bool:
    return not case.task.picks_class and len(case.class_names) > 1


def chosen(case: Case, given: Choice) -> int | None:
    """A form or a flag gives a number as text, so a text that is no name may be a number."""
    if given is None:
        return None
    if case.task.picks_class:
        raise GlassgraphError(
            f"This model picks one class, so a study takes no choice of label or output. Leave out {given!r}."
        )
    if isinstance(given, str) and given in case.class_names:
        return case.class_names.index(given)
    if isinstance(given, str) and not given.isdecimal():
        raise unknown(case.task.target_noun, given, case.class_names)
    return whole_number(int(given), len(case.class_names), case.task.target_noun)


def described(case: Case, given: Choice) -> list[str]:
    """A finding that says what was explained, where there is a choice."""
    if not has_several(case):
        return []
    target = chosen(case, given)
    if target is None and case.task.has_probabilities:
        return ["Each prediction is explained for its likeliest label. `target` chooses one label for all."]
    return [f"Of the model's {case.task.target_noun}s, this explains {case.class_names[target or 0]!r}."]
