"""The one exception that Glassgraph raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class GlassgraphError(Exception):
    """A refusal. Its message names the cause and the remedy."""


def unknown(what: str, name: object, known: Iterable[str]) -> GlassgraphError:
    """The refusal for a name that is not among the `known` ones."""
    choices = list(known)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    remedy = f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."
    return GlassgraphError(f"Unknown {what} {name!r}.{hint} {remedy}")


def invalid_request(error: "ValidationError", whole: str = "body") -> GlassgraphError:
    """The refusal for what a browser or a client sent. It names the field, and never repeats the value."""
    problem = error.errors()[0]
    field = next((part for part in problem["loc"] if isinstance(part, str)), "")[:60]
    return GlassgraphError(f"The request's {repr(field) if field else whole} is not valid. {problem['msg']}.")
