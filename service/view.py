"""What the page shows, as the browser asks for it, and its form as an address."""

from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from ..errors import GlassgraphError

MOST_PANES = 4

Text = Annotated[str, Field(max_length=2000)]


class View(BaseModel):
    """Whatever is left out takes the case's default."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    case: Text | None = None
    index: Text | None = None
    methods: tuple[Text, ...] = ()
    target: Text | None = None
    versus: Text | None = None
    layer: PositiveInt | None = None
    """Colour the edges by this layer's messages, counting from 1."""
    head: PositiveInt | None = None
    """Colour the edges by this attention head, counting from 1."""
    settings: dict[Text, dict[Text, Any]] = {}
    """By method."""

    @classmethod
    def read(cls, sent: object) -> "View":
        """The view in what a browser sent: a mapping of the fields, or an address's query."""
        try:
            view = cls.model_validate(_fields(sent) if isinstance(sent, str) else sent)
        except ValidationError as error:
            problem = error.errors()[0]
            field = problem["loc"][0] if problem["loc"] else "view"
            raise GlassgraphError(f"The request's {field!r} is not valid. {problem['msg']}.") from None
        if len(view.methods) > MOST_PANES:
            raise GlassgraphError(f"Choose at most {MOST_PANES} methods, not {len(view.methods)}.")
        return view

    def address(self) -> str:
        """The query that opens this view, such as `?case=cora&index=10&methods=lrp&lrp.rule=gamma`."""
        fields = self.model_dump(exclude_none=True, exclude={"settings"}) | {
            "methods": ",".join(self.methods)
        }
        for method in self.methods:
            for name, value in self.settings.get(method, {}).items():
                fields[f"{method}.{name}"] = setting_text(value)
        return "?" + urlencode(fields, safe=",")


def setting_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _fields(query: str) -> dict[str, Any]:
    """Parameters that are not ours, such as a mail program adds, are left out."""
    fields: dict[str, Any] = {"settings": {}}
    for name, value in parse_qsl(query.removeprefix("?"), keep_blank_values=True):
        method, dot, setting = name.rpartition(".")
        if dot:
            fields["settings"].setdefault(method, {})[setting] = value or None
        elif name == "methods":
            fields[name] = [method.strip() for method in value.split(",") if method.strip()]
        elif name in View.model_fields and name != "settings" and value:
            fields[name] = value
    return fields
