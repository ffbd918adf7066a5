"""The rows of a case that pass the Find page's filters, and their order."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from ..case import Case
from ..engine.arrays import Array
from ..errors import GlassgraphError
from .catalogue import Catalogue, catalogue_of, index_count, tabulate
from .indices import per_case
from .maps import Map
from .molecules import search
from .predictions import LONGEST_SEARCH, matching, smiles_of

MOST_SEARCHED = 2000
"""Matches that are listed from beyond a sample."""


class Filters(BaseModel):
    """The page's part of the address."""

    model_config = ConfigDict(frozen=True)

    search: Annotated[str, Field(max_length=LONGEST_SEARCH)] = ""
    contains: Annotated[str, Field(max_length=200)] = ""
    """A substructure, as SMARTS or SMILES."""
    split: Annotated[str, Field(max_length=200)] = ""
    outcome: Literal["", "right", "wrong", "unlabelled"] = ""
    label: NonNegativeInt | None = Field(default=None, lt=2**31)
    predicted: NonNegativeInt | None = Field(default=None, lt=2**31)
    region: Annotated[
        str, Field(pattern=r"^((graph|embedding|parity)(,-?[0-9]{1,6},-?[0-9]{1,6}){3,100})?$")
    ] = ""
    """A map's name, and the corners of a loop on it."""
    sort: Literal["", "predicted", "label", "confidence", "error", "degree", "split"] = ""
    order: Literal["up", "down"] = "down"
    start: NonNegativeInt = Field(default=0, lt=2**31)

    @classmethod
    def read(cls, sent: object) -> "Filters":
        try:
            return cls.model_validate(sent)
        except ValidationError as error:
            name = "".join(map(str, error.errors()[0]["loc"][:1]))
            raise GlassgraphError(f"The filter {name!r} is not valid. Clear the filters.") from None


@dataclass(frozen=True)
class Selection:
    catalogue: Catalogue
    """The case's own, or for a search in a sampled case, one of the matches."""
    rows: Array
    """Those that pass every filter, in order."""
    counted: Array
    """Those that pass all but the confusion matrix's own."""
    reading: str = ""
    """How the substructure was read, where SMARTS and SMILES find different molecules."""


def select(
    case: Case, filters: Filters, map_of: Callable[[str], Map | None], target: int | None = None
) -> Selection:
    """The filters on what the model says are about the label or output `target`."""
    catalogue = whole = catalogue_of(case)
    passes = np.ones(len(whole.indices), dtype=bool)
    if filters.search.strip() and len(whole.indices) < index_count(case):
        catalogue = tabulate(case, list(islice(matching(case, filters.search), MOST_SEARCHED)))
        passes = np.ones(len(catalogue.indices), dtype=bool)
    elif filters.search.strip():
        passes = np.isin(
            np.arange(len(passes)), [whole.positions[index] for index in matching(case, filters.search)]
        )
    reading = ""
    if pattern := filters.contains.strip():
        smiles = (
            _all_smiles(case)
            if catalogue is whole
            else [smiles_of(case, index) for index in catalogue.indices]
        )
        has_it, reading = search(smiles, pattern)
        passes &= np.array(has_it, dtype=bool)
    if filters.split:
        passes &= catalogue.split == filters.split
    name, _, corners = filters.region.partition(",")
    if name and (found := map_of(name)):
        inside = np.append(
            _inside(found.places, np.array(corners.split(","), dtype=float).reshape(-1, 2)), False
        )
        passes &= inside[[whole.positions.get(index, -1) for index in catalogue.indices]]
    catalogue = catalogue.about(target)
    if filters.outcome:
        unlabelled, right = np.isnan(catalogue.label), catalogue.label == catalogue.predicted
        passes &= {"right": right, "wrong": ~right & ~unlabelled, "unlabelled": unlabelled}[filters.outcome]
    counted = np.flatnonzero(passes)
    for column, wanted in ((catalogue.label, filters.label), (catalogue.predicted, filters.predicted)):
        if wanted is not None:
            passes &= column == wanted
    rows = np.flatnonzero(passes)
    if filters.sort:
        keys = getattr(catalogue, filters.sort)[rows]
        keys = np.unique(keys, return_inverse=True)[1] if filters.sort == "split" else keys
        # What is not known is NaN, and so comes last either way.
        rows = rows[np.argsort(keys if filters.order == "up" else -keys, kind="stable")]
    return Selection(catalogue, rows, counted, reading)


@per_case
def _all_smiles(case: Case) -> list[str | None]:
    return [smiles_of(case, index) for index in catalogue_of(case).indices]


def _inside(places: Array, corners: Array) -> Array:
    """By the even-odd rule."""
    x, y, inside = places[:, 0], places[:, 1], np.zeros(len(places), dtype=bool)
    for (x1, y1), (x2, y2) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y1 != y2:
            inside ^= ((y1 > y) != (y2 > y)) & (x < x1 + (y - y1) * (x2 - x1) / (y2 - y1))
    return np.asarray(inside & (x >= 0))


def confusion(selection: Selection, classes: list[int]) -> list[list[int]]:
    """True classes × predicted ones."""
    label, predicted = (
        column[selection.counted] for column in (selection.catalogue.label, selection.catalogue.predicted)
    )
    return [[int(((label == row) & (predicted == column)).sum()) for column in classes] for row in classes]


def common_classes(catalogue: Catalogue, most: int) -> list[int]:
    """The classes that occur most, as a label or a prediction, in their own order."""
    both = np.concatenate([catalogue.label, catalogue.predicted])
    classes, counts = np.unique(both[~np.isnan(both)].astype(int), return_counts=True)
    return sorted(classes[np.argsort(-counts, kind="stable")[:most]].tolist())
