"""The one exception that Glassgraph raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class GlassgraphError(Exception):
    """A refusal. Its message names the cause and the remedy."""


def unknown(what: str, name: object, known: Iterable[str]) -> GlassgraphError:
    """The refusal for a name that is not among the `known` ones."""
    choices = list(known)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    remedy = f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."
    return GlassgraphError(f"Unknown {what} {name!r}.{hint} {remedy}")
