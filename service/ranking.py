"""Find's filters and orders that depend on what the model says, about the chosen label or output."""

from collections.abc import Callable

import numpy as np

from ..case import Case
from .maps import Map
from .selection import Filters, Selection, select


def ranked(
    case: Case, target: int | None, filters: Filters, map_of: Callable[[str], Map | None]
) -> Selection:
    """The rows that pass every filter, in order."""
    found = select(
        case, Filters(**filters.model_dump(include={"search", "contains", "split", "region"})), map_of
    )
    catalogue, rows = found.catalogue.about(target), found.rows
    if filters.outcome:
        unlabelled, right = np.isnan(catalogue.label), catalogue.label == catalogue.predicted
        passes = {"right": right, "wrong": ~right & ~unlabelled, "unlabelled": unlabelled}[filters.outcome]
        rows = rows[passes[rows]]
    counted = rows
    for column, wanted in ((catalogue.label, filters.label), (catalogue.predicted, filters.predicted)):
        if wanted is not None:
            rows = rows[column[rows] == wanted]
    if filters.sort:
        keys = getattr(catalogue, filters.sort)[rows]
        keys = np.unique(keys, return_inverse=True)[1] if filters.sort == "split" else keys
        # What is not known is NaN, and so comes last either way.
        rows = rows[np.argsort(keys if filters.order == "up" else -keys, kind="stable")]
    return Selection(catalogue, rows, counted)
