"""What the page shows, as the browser asks for it, and its form as an address."""

from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import GlassgraphError, invalid_request

MOST_PANES = 6
MOST_EDITS = 40
NODE_COUNTS = (60, 150, 400)
"""How many nodes a pane draws at first, and each time that it is expanded."""

Text = Annotated[str, Field(max_length=2000)]
Count = Annotated[int, Field(ge=1, le=NODE_COUNTS[-1])]
Settings = Annotated[dict[Text, Any], Field(max_length=64)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class PaneView(_Strict):
    """Where one pane departs from the rest of the view."""

    case: Text | None = None
    index: Text | None = None
    target: Text | None = None
    versus: Text | None = None
    settings: Settings = {}
    """These go over the view's settings for the pane's method."""

    @property
    def plain(self) -> bool:
        """Whether the pane asks the view's own question."""
        return self.case is self.index is self.target is self.versus is None


class View(_Strict):
    """Whatever is left out takes the case's default."""

    case: Text | None = None
    index: Text | None = None
    methods: tuple[Text, ...] = ()
    """One for each pane."""
    target: Text | None = None
    versus: Text | None = None
    layer: Count | None = None
    """Colour the edges by this layer's messages, counting from 1."""
    head: Count | None = None
    """Colour the edges by this attention head, counting from 1."""
    top: Count | None = None
    """Colour only this many nodes, and as many edges."""
    bonds: bool = False
    """Colour a molecule's bonds as well as its atoms."""
    nodes: Count | None = None
    """Draw up to this many."""
    scale: Literal["pane", "shared"] | None = None
    """By default, the panes of one method share a colour scale."""
    difference: bool = False
    group: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**40)], ...], Field(max_length=NODE_COUNTS[-1])
    ] = ()
    """Nodes whose joint relevance is wanted."""
    edits: Annotated[tuple[Text, ...], Field(max_length=MOST_EDITS)] = ()
    settings: Annotated[dict[Text, Settings], Field(max_length=64)] = {}
    """By method."""
    panes: dict[Annotated[int, Field(ge=1, le=MOST_PANES)], PaneView] = {}
    """By position in `methods`, counting from 1."""

    @classmethod
    def read(cls, sent: object) -> "View":
        """The view in what a browser sent: a mapping of the fields, or an address's query."""
        try:
            view = cls.model_validate(_fields(sent) if isinstance(sent, str) else sent)
        except ValidationError as error:
            raise invalid_request(error, "'view'") from None
        if len(view.methods) > MOST_PANES:
            raise GlassgraphError(f"Choose at most {MOST_PANES} methods, not {len(view.methods)}.")
        return view

    def address(self) -> str:
        """The query that opens this view, such as `?case=cora&index=10&methods=lrp,lrp&2.rule=gamma`."""
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude={"settings", "panes", "edits"})
        for method in self.methods:
            fields |= {f"{method}.{name}": value for name, value in self.settings.get(method, {}).items()}
        for number, pane in self.panes.items():
            own = pane.model_dump(exclude_defaults=True, exclude={"settings"}) | pane.settings
            fields |= {f"{number}.{name}": value for name, value in own.items()}
        pairs = [(name, setting_text(value)) for name, value in fields.items()]
        return "?" + urlencode([*pairs, *(("edit", edit) for edit in self.edits)], safe=",:")


def setting_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _fields(query: str) -> dict[str, Any]:
    """Parameters that are not ours, such as a mail program adds, are left out."""
    fields: dict[str, Any] = {"settings": {}, "panes": {}, "edits": []}
    for name, value in parse_qsl(query.removeprefix("?"), keep_blank_values=True):
        owner, dot, setting = name.rpartition(".")
        if owner.isdecimal():
            pane = fields["panes"].setdefault(owner, {"settings": {}})
            is_field = setting in PaneView.model_fields and setting != "settings"
            (pane if is_field else pane["settings"])[setting] = value or None
        elif dot:
            fields["settings"].setdefault(owner, {})[setting] = value or None
        elif name == "edit":
            fields["edits"].append(value)
        elif name in ("methods", "group"):
            fields[name] = [item.strip() for item in value.split(",") if item.strip()]
        elif name in View.model_fields and name not in ("settings", "panes", "edits") and value:
            fields[name] = value
    return fields
