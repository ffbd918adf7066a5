"""A Dash app whose callbacks see only values of the types that they declare. Dash checks none itself."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeVar

from dash import Dash, stringify_id
from dash.exceptions import PreventUpdate
from flask import request
from pydantic import BaseModel, ConfigDict, Field, ValidationError, validate_call

from ..errors import GlassgraphError, invalid_request
from .sent import LONGEST_TEXT, MOST_FIELDS

Result = TypeVar("Result")


def checked(function: Callable[..., Result]) -> Callable[..., Result]:
    """An argument that is declared as `object` is for the function itself to check."""
    config = ConfigDict(str_max_length=LONGEST_TEXT, defer_build=True)
    # Apart from the call, so that a failed validation inside the function still counts as a fault.
    read = validate_call(config=config)(wraps(function)(lambda *values: values))

    @wraps(function)
    def call(*values: object) -> Result:
        try:
            arguments = read(*values)
        except ValidationError as error:
            raise invalid_request(error) from None
        return function(*arguments)

    return call


class _Property(BaseModel):
    id: str | dict[str, str | int]
    property: str


_Properties = list[_Property | Annotated[list[_Property], Field(max_length=MOST_FIELDS)]]


class _Call(BaseModel):
    """What Dash's renderer wraps around the values."""

    model_config = ConfigDict(strict=True, str_max_length=LONGEST_TEXT)

    output: str
    outputs: _Property | _Properties
    inputs: _Properties
    state: _Properties = []
    changedPropIds: list[str]

    def fits(self, declared: dict[str, Any]) -> bool:
        outputs = declared["output"] if isinstance(self.outputs, list) else [declared["output"]]
        if not isinstance(outputs, list):
            return False
        wanted = [[output.to_dict() for output in outputs], declared["inputs"], declared["state"]]
        given = [self.outputs if isinstance(self.outputs, list) else [self.outputs], self.inputs, self.state]
        return all(
            len(entries) == len(specs) and all(map(_fits, entries, specs))
            for entries, specs in zip(given, wanted, strict=True)
        )

    @property
    def has_cause(self) -> bool:
        """The component that changed may have left the page since."""
        inputs = {f"{stringify_id(one.id)}.{one.property}" for entry in self.inputs for one in _each(entry)}
        return set(self.changedPropIds) <= inputs


def _each(entry: _Property | list[_Property]) -> list[_Property]:
    return entry if isinstance(entry, list) else [entry]


def _fits(entry: _Property | list[_Property], declared: dict[str, str]) -> bool:
    """A pattern such as `{"setting": ALL}` takes a list."""
    return isinstance(entry, list) == declared["id"].startswith("{") and all(
        one.property.partition("@")[0] == declared["property"]
        and declared["id"]
        == stringify_id(one.id if isinstance(one.id, str) else {key: ["ALL"] for key in one.id})
        for one in _each(entry)
    )


class CheckedDash(Dash):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.server.before_request(self._check_call)

    def callback(self, *dependencies: Any, **keywords: Any) -> Callable[..., Any]:
        register = super().callback(*dependencies, **keywords)
        return lambda function: register(checked(function))

    def _check_call(self) -> None:
        if request.method != "POST" or not request.path.endswith("/_dash-update-component"):
            return
        if request.content_encoding:
            raise GlassgraphError("Send the request uncompressed.")
        try:
            call = _Call.model_validate(request.get_json())
        except ValidationError as error:
            raise invalid_request(error) from None
        if call.output not in self.callback_map or not call.fits(self.callback_map[call.output]):
            raise GlassgraphError("This page is not the one that the server has now. Reload it.")
        if not call.has_cause:
            raise PreventUpdate
