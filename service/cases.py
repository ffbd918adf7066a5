"""The cases that a server offers, opened on first use and again when their files are replaced."""

import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .. import bundle, gallery
from ..case import Case
from ..errors import GlassgraphError, unknown
from ..intake import opening
from ..intake.watching import Stamp, files_read, stamp
from ..settings import read_settings

# Opens first: its words are readable, and it needs neither the network nor a data folder.
FIRST_CASE = "topics"
MOST_PASSING = 8
_HARD_TO_GUESS = re.compile(r".*-[0-9a-f]{16}")


@dataclass
class Offer:
    title: str
    source: str | Path | None = None
    """What `intake.opening.load` takes. A case that was given as an object has none."""
    at_hand: Callable[[], bool] = lambda: True
    case: Case | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _stamps: Mapping[Path, Stamp | None] = field(default_factory=dict)

    def open(self) -> Case:
        with self._lock:
            if self.source is not None and (self.case is None or self._is_outdated()):
                self._load(self.source)
            assert self.case is not None
            return self.case

    def _is_outdated(self) -> bool:
        """A file that is away for the moment leaves the case as it is."""
        now = {path: stamp(path) for path in self._stamps}
        return all(now.values()) and now != self._stamps

    def _load(self, source: str | Path) -> None:
        stamps = {path: stamp(path) for path in opening.watched(source)}
        if Path(source).suffix.lower() != ".py":
            self.case, self._stamps = opening.load(source), stamps
            return
        # Only running a Python file shows which weights and data it reads.
        with files_read() as read:
            self.case = opening.load(source)
        self._stamps = stamps | read

    @property
    def description(self) -> str:
        """As far as it is known without opening the case."""
        return self.case.description if self.case else self._peeked[0].description if self._peeked else ""

    @property
    def takes_smiles(self) -> bool:
        return self.case.featurize is not None if self.case else bool(self._peeked and self._peeked[1])

    @cached_property
    def _peeked(self) -> tuple[bundle.Card, bool] | None:
        recipe = gallery.RECIPES.get(self.source) if isinstance(self.source, str) else None
        with suppress(GlassgraphError):
            return bundle.peek(recipe.folder if recipe else str(self.source))
        return None


class OpenCases:
    """The given cases, or else the gallery and the stored bundles.

    A name from a browser is only ever looked up among the offers. It never reaches the file system.
    """

    def __init__(self, cases: Sequence[Case | str | Path] = ()) -> None:
        settings = read_settings()
        self._folder = settings.bundles
        # A server for chosen cases, or for the public, does not list what was trained on it before.
        self._lists_stored = not cases and not settings.read_only
        self._offers: dict[str, Offer] = {}
        self._passing: list[str] = []
        self._lock = threading.Lock()
        for given in cases:
            self._add(given)
        if not cases:
            self._offers = {name: Offer(r.title, name, r.available) for name, r in gallery.RECIPES.items()}
        self.default = next(iter(self._offers)) if cases else FIRST_CASE

    @property
    def offers(self) -> dict[str, Offer]:
        if self._lists_stored:
            self._find_stored()
        with self._lock:
            return dict(self._offers)

    def open(self, name: str) -> Case:
        # Another process may have stored it.
        if name not in self._offers and (self._lists_stored or _HARD_TO_GUESS.fullmatch(str(name))):
            self._find_stored(name)
        if (offer := self._offers.get(name)) is None:
            raise unknown("case", name, self.offers)
        return offer.open()

    def store(self, made: bundle.Bundle) -> str:
        """Save a bundle among the stored ones, and give the name under which it is offered."""
        name = _fresh_name(made.card.name)
        bundle.save(made, self._folder / name)
        self._find_stored(name)
        return name

    def offer_in_passing(self, case: Case) -> str:
        """Offer a case that is not saved, until the server stops or several newer ones have come."""
        name = _fresh_name(case.name)
        with self._lock:
            self._offers[name] = Offer(case.name, case=case)
            self._passing.append(name)
            if len(self._passing) > MOST_PASSING:
                del self._offers[self._passing.pop(0)]
        return name

    def _find_stored(self, only: str | None = None) -> None:
        found = {
            folder.parent.name: folder.parent for folder in sorted(self._folder.glob(f"*/{bundle.MANIFEST}"))
        }
        with self._lock:
            for name, offer in list(self._offers.items()):
                if offer.source == self._folder / name and name not in found:
                    del self._offers[name]
            for name, folder in found.items():
                if name not in self._offers and only in (None, name):
                    offer = self._offers[name] = Offer(name, folder)
                    offer.title = offer._peeked[0].name if offer._peeked else name

    def _add(self, given: Case | str | Path) -> None:
        if isinstance(given, Case):
            self._offer(given.name, Offer(given.name, case=given))
        elif not isinstance(given, str | Path):
            raise GlassgraphError(f"Serve a Case or a case's name, not a {type(given).__name__}.")
        elif members := opening.cases_in(given):
            for name, path in members.items():
                self._offer(name, Offer(name, path.absolute()))
        else:
            recipe = gallery.RECIPES.get(given) if isinstance(given, str) else None
            offer = Offer("", given)
            name = offer.open().name
            offer.title = recipe.title if recipe else name
            self._offer(name, offer)

    def _offer(self, name: str, offer: Offer) -> None:
        free, copy = name, 1
        while free in self._offers:
            copy += 1
            free = f"{name}-{copy}"
        offer.title = free if offer.title == name else offer.title
        self._offers[free] = offer


def _fresh_name(title: str) -> str:
    """Safe as a folder's name and in an address, whatever the title."""
    words = re.findall(r"[a-z0-9]+", title.lower())
    return f"{'-'.join(words)[:40] or 'case'}-{secrets.token_hex(8)}"
