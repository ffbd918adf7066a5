"""What a model's outputs and inputs were taken to mean, as the page and `glassgraph check` say it."""

from ..case import Case

REMEDY = (
    'To correct this, give `return_type="probs"` (or "raw", "log_probs") or `roles={"adj": "adjacency"}` '
    "to the Case or in its TOML description."
)


def understood(case: Case) -> list[str]:
    return [*case.understood, REMEDY]
