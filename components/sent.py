"""What the browser sends. Callbacks name these types, and `checking` holds every value to them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from ..service.view import MOST_PANES, View

LONGEST_TEXT = 2000
LONGEST_ADDRESS = 100_000
MOST_FIELDS = 64
MOST_DRAWN = 10_000

Number = Annotated[int, Field(ge=0, lt=2**53)]
Clicks = Number | None
Pane = Annotated[int, Field(ge=0, lt=MOST_PANES)]
Ids = Annotated[list[dict[str, str]], Field(max_length=MOST_FIELDS)]
Values = Annotated[list[str | None], Field(max_length=MOST_FIELDS)]
"""Of a form's fields, in the order of their `Ids`."""


class Sent(BaseModel):
    model_config = ConfigDict(frozen=True, str_max_length=LONGEST_TEXT, defer_build=True)

    sent: Number | None = None
    """When, so that the same request twice is still a change."""


class SceneRequest(Sent):
    view: Annotated[str, Field(max_length=LONGEST_ADDRESS)] | dict[str, Any]
    """Read later, so that the page can say what is wrong with it and fall back."""
    tab: Annotated[str, Field(max_length=64)]
    serial: Number
    cancel: Pane | None = None


class Painted(Sent):
    view: View
    ready: Annotated[list[str], Field(max_length=MOST_PANES)]
    """The methods that have a result for the view's own question."""
    done: Annotated[list[bool], Field(max_length=MOST_PANES)]
    """For each pane."""
    nodes: Annotated[list[Number], Field(max_length=MOST_DRAWN)]


class Shown(Sent):
    """What a page is to show."""

    case: str
    view: View = View()
    state: Annotated[dict[str, str], Field(max_length=MOST_FIELDS)]
    """The page's own part of the address: `find-sort=error` is `{"sort": "error"}`."""


def filled(kind: str, ids: list[dict[str, str]], values: list[str | None]) -> dict[str, Any]:
    """A form's fields by name. An emptied one means the default."""
    return {id[kind]: value for id, value in zip(ids, values, strict=False) if value and kind in id}
