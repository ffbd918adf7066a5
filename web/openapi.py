"""The OpenAPI description, made from the same table that the routes are."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from flask import Response
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from . import schemas

STATUSES = {200: "The answer.", 202: "Not ready yet. Ask for the job at the `Location` header's address."}


@dataclass(frozen=True)
class Route:
    verb: str
    path: str
    """With parameters in braces."""
    handle: Callable[..., Response]
    answers: Mapping[int, type[BaseModel] | None]
    question: type[BaseModel] | None = None


def describe(routes: Sequence[Route], base: str) -> dict[str, Any]:
    models = {model for route in routes for model in (route.question, *route.answers.values()) if model}
    _, shapes = models_json_schema(
        [(model, "validation") for model in models | {schemas.Error}],
        ref_template="#/components/schemas/{model}",
    )
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.verb.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Glassgraph", "version": version("glassgraph")},
        "servers": [{"url": base}],
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": shapes["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route) -> dict[str, Any]:
    answers = {str(code): {"description": STATUSES[code], **_json(of)} for code, of in route.answers.items()}
    operation: dict[str, Any] = {
        "operationId": route.handle.__name__,
        "summary": getdoc(route.handle),
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", route.path)
        ],
        "responses": answers | {"default": {"description": "A refusal or a fault.", **_json(schemas.Error)}},
    }
    if route.question:
        operation["requestBody"] = {"required": True, **_json(route.question)}
    return operation


def _json(model: type[BaseModel] | None) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"} if model else {"type": "object"}
    return {"content": {"application/json": {"schema": schema}}}
