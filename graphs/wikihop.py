"""Reads questions in WikiHop's format (Welbl et al. 2018): a JSON list, one record, or a record a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import GlassgraphError

MAX_CANDIDATES = 80
MAX_CHARACTERS = 200_000

TOKEN = re.compile(r"\w+|[^\w\s]")
_SPACE = re.compile(r"\s*")


def tokens(text: str) -> tuple[str, ...]:
    return tuple(token.lower() for token in TOKEN.findall(text))


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    id: str | None = None
    query: str
    """A relation with underscores between its words, a space, and the subject."""
    supports: list[str] = Field(min_length=1)
    candidates: list[str] = Field(min_length=1, max_length=MAX_CANDIDATES)
    answer: str | None = None

    @property
    def relation(self) -> str:
        return self.query.split(maxsplit=1)[0]

    @property
    def subject(self) -> str:
        return self.query.split(maxsplit=1)[1]

    @property
    def answer_number(self) -> int:
        """−1 if the answer is not given."""
        return [*map(tokens, self.candidates)].index(tokens(self.answer)) if self.answer else -1

    @model_validator(mode="after")
    def _hangs_together(self) -> "Record":
        if len(self.query.split()) < 2:
            raise ValueError("the query must be a relation and a subject, such as 'place_of_birth ada quill'")
        if not all(self.candidates):
            raise ValueError("one of the candidates is empty")
        if self.answer and tokens(self.answer) not in map(tokens, self.candidates):
            raise ValueError(f"the answer {self.answer!r:.60} is not among the candidates")
        if sum(map(len, self.supports)) > MAX_CHARACTERS:
            raise ValueError(f"the supports have more than {MAX_CHARACTERS:,} characters")
        return self


def parse_wikihop(text: str, name: str = "The WikiHop text") -> list[Record]:
    entries = [
        entry for value in _values(text, name) for entry in (value if isinstance(value, list) else [value])
    ]
    if not entries:
        raise GlassgraphError(f"{name} holds no record. Give one with a query, supports and candidates.")
    return [_record(entry, f"{name}, record {number}") for number, entry in enumerate(entries, start=1)]


def _values(text: str, name: str) -> Iterator[Any]:
    text, decoder, position = text.removeprefix("\ufeff"), json.JSONDecoder(), 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise GlassgraphError(
                f"{name}, line {error.lineno}, column {error.colno}: this is not valid JSON ({error.msg}). "
                "Check the quotes, commas and brackets, and that nothing was cut off."
            ) from None
        except (RecursionError, ValueError):
            raise GlassgraphError(f"{name} is nested too deeply or holds a huge number. Check it.") from None
        yield value


def _record(entry: Any, place: str) -> Record:
    try:
        return Record.model_validate(entry)
    except ValidationError as error:
        problem = error.errors()[0]
    if isinstance(entry, dict) and entry.get("id"):
        place += f" ({entry['id']!s:.40})"
    field = f"`{problem['loc'][0]}`: " if problem["loc"] else ""
    raise GlassgraphError(
        f"{place}: {field}{problem['msg'].removeprefix('Value error, ')}. "
        "A record is an object with a `query`, lists of `supports` and `candidates`, and perhaps an `answer`."
    )
