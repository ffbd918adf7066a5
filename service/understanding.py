"""What a model's outputs and inputs were taken to mean, as the page and `glassgraph check` say it."""

from ..case import Case

REMEDY = (
    'To correct this, give return_type="raw", "probs" or "log_probs", or roles={"name": "role"}, '
    "to the Case or in its TOML description."
)


def understood(case: Case) -> list[str]:
    return [*case.understood, REMEDY]
