"""What the methods declare about themselves, in the shape that forms and reports need."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..case import Case
from ..explainers import METHODS, Method
from ..explainers.method import find
from ..studies import Study


@dataclass(frozen=True)
class Setting:
    name: str
    description: str
    kind: str
    """A JSON Schema type."""
    default: Any
    choices: list[Any] | None


@dataclass(frozen=True)
class Verdict:
    method: Method
    reason: str | None
    """Why the method does not apply to the case, or None when it does."""


def verdicts(case: Case) -> list[Verdict]:
    return [Verdict(METHODS[name], reason) for name, reason in case.methods().items()]


def traits(method: Method) -> list[str]:
    return [
        "intrinsic" if method.intrinsic else "post-hoc",
        "local" if method.local else "global",
        "model-agnostic" if method.agnostic else "model-specific",
        "signed" if method.signed else "unsigned",
        method.cost,
        *(["random"] if method.random else []),
    ]


def declared_settings(method: Method | Study) -> list[Setting]:
    schema = method.settings.model_json_schema()
    settings = []
    for name, field in schema["properties"].items():
        # An optional setting is "this type or null", and a shared type is a reference.
        shape = field.get("anyOf", [field])[0]
        if "$ref" in shape:
            shape = schema["$defs"][shape["$ref"].rpartition("/")[2]]
        choices = shape.get("enum") if len(field.get("anyOf", [])) < 2 or _optional(field) else None
        kind = shape.get("type", "string") if "anyOf" not in field or _optional(field) else "string"
        settings.append(Setting(name, field.get("description", ""), kind, field.get("default"), choices))
    return settings


def _optional(field: dict[str, Any]) -> bool:
    return bool(field["anyOf"][1:] == [{"type": "null"}])


def changed_settings(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, checked and typed, less those at their default: equal requests get equal keys."""
    method = find(name)
    # An address, a form and a flag give a list as one text, such as "3,5,8".
    texts = {setting: value for setting, value in given.items() if isinstance(value, str)}
    lists = {
        setting.name: texts[setting.name].replace(",", " ").split()
        for setting in (declared_settings(method) if texts else ())
        if setting.kind == "array" and setting.name in texts
    }
    return method.configure({**given, **lists}).model_dump(mode="json", exclude_defaults=True)
