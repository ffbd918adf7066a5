"""The cases that a server offers, opened on first use."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from .. import gallery
from ..case import Case
from ..errors import GlassgraphError, unknown

# Opens first: its words are readable, and it needs neither the network nor a data folder.
FIRST_CASE = "topics"


@dataclass
class Offer:
    title: str
    load: Callable[[], Case]
    at_hand: Callable[[], bool] = lambda: True
    case: Case | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class OpenCases:
    """The given cases, or else the gallery.

    A name from a browser is only ever looked up in `offers`. It never reaches the file system.
    """

    def __init__(self, cases: Sequence[Case | str] = ()) -> None:
        self.offers: dict[str, Offer] = {}
        for given in cases:
            self._add(given)
        if not cases:
            for name, recipe in gallery.RECIPES.items():
                self.offers[name] = Offer(recipe.title, partial(gallery.load, name), recipe.available)
        self.default = next(iter(self.offers)) if cases else FIRST_CASE

    def open(self, name: str) -> Case:
        if name not in self.offers:
            raise unknown("case", name, self.offers)
        offer = self.offers[name]
        with offer.lock:
            if offer.case is None:
                offer.case = offer.load()
            return offer.case

    def _add(self, given: Case | str) -> None:
        case = gallery.load(given) if isinstance(given, str) else given
        if not isinstance(case, Case):
            raise GlassgraphError(f"Serve a Case or a case's name, not a {type(case).__name__}.")
        name, copy = case.name, 1
        while name in self.offers:
            copy += 1
            name = f"{case.name}-{copy}"
        recipe = gallery.RECIPES.get(given) if isinstance(given, str) else None
        self.offers[name] = Offer(recipe.title if recipe else name, lambda: case, case=case)
