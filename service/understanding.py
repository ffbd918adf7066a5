"""What a model's outputs and inputs were taken to mean, as the page and `glassgraph check` say it."""

from ..case import Case

REMEDY = (
    "If any of this is wrong, tell the Case or its TOML description, "
    'as in `return_type="probs"` or `roles={"adj": "adjacency"}`.'
)


def understood(case: Case) -> list[str]:
    return [*case.understood, REMEDY]
