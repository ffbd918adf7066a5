"""From files that a browser sent to a case: read them, show what is in them, train or apply a model."""

import base64
import binascii
import secrets
import threading
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..errors import GlassgraphError, invalid_request
from ..graphs.contents import Contents
from ..graphs.file import File, some
from ..graphs.labels import possible_targets
from ..graphs.molecule_files import molecule_contents
from ..graphs.readers import read_files
from ..intake.choices import Choices
from ..intake.defaults import train_default
from ..intake.opening import featurizer_of, on_molecules
from ..intake.quality import Quality
from .jobs import Job, Report, Task
from .service import Service

MOST_FILES, MOST_KEPT = 20, 4
PREVIEW_ROWS, PREVIEW_COLUMNS, MOST_LISTED = 6, 12, 1000


@dataclass(frozen=True)
class Preview:
    ticket: str
    name: str
    summary: str
    is_network: bool
    holds_molecules: bool
    columns: list[str]
    cells: dict[str, list[str]]
    """The first cells of the first columns."""
    targets: dict[str, str]
    """What could be predicted, with a few words on each."""
    target: str | None
    notes: list[str]
    loss: str | None
    skipped: list[str]


@dataclass(frozen=True)
class Outcome:
    case: str
    notes: list[str]
    quality: Quality | None = None


class Uploads:
    """What was read stays in memory, under a ticket that only its sender knows."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._kept: dict[str, Contents] = {}
        self._lock = threading.Lock()

    def read(self, names: object, addresses: object) -> Job[Preview]:
        """`addresses` are the files as data URLs."""
        self._service.require_writable("Uploading")
        files = self._files(names, addresses)

        def work(report: Report) -> Preview:
            contents, ticket = read_files(files, report=report), secrets.token_urlsafe()
            with self._lock:
                self._kept = dict([*self._kept.items(), (ticket, contents)][-MOST_KEPT:])
            return _preview(ticket, contents)

        return self._service.jobs.submit(Task(work, priority="slow", label="reading an upload"))

    def train(self, ticket: object, **sent: Any) -> Job[Outcome]:
        self._service.require_writable("Training")
        contents, choices = self._contents(ticket), _checked(Choices, sent)

        def work(report: Report) -> Outcome:
            name = f"{some(choices.targets, 3) or 'Links'} in {contents.name}"
            trained = train_default(contents, choices, name, report)
            return Outcome(self._service.cases.store(trained.bundle), trained.notes, trained.quality)

        return self._service.jobs.submit(Task(work, priority="long", label="training on an upload"))

    def apply(self, ticket: object, name: object) -> Job[Outcome]:
        """Open the molecules with the model of a case that is on offer."""
        self._service.require_writable("Uploading")
        contents, cases = self._contents(ticket), self._service.cases
        if not contents.holds_molecules:
            raise GlassgraphError("Only molecules can be opened with another model. Train one instead.")

        def work(report: Report) -> Outcome:
            case = cases.open(str(name))
            own = molecule_contents(contents.table, report, featurizer_of(case))
            opened = on_molecules(case, replace(own, skipped=contents.skipped + own.skipped))
            return Outcome(
                cases.offer_in_passing(opened), [*filter(None, [own.loss()]), *own.skipped[:MOST_LISTED]]
            )

        return self._service.jobs.submit(Task(work, priority="slow", label="opening an upload"))

    def molecule_models(self) -> dict[str, str]:
        offers = self._service.cases.offers
        return {name: offer.title for name, offer in offers.items() if offer.takes_smiles and offer.at_hand()}

    def _contents(self, ticket: object) -> Contents:
        if (contents := self._kept.get(str(ticket))) is None:
            raise GlassgraphError("The server no longer has this file. Upload it again.")
        return contents

    def _files(self, names: object, addresses: object) -> list[File]:
        titles, texts = _checked(list[str], names), _checked(list[str], addresses)
        if not 0 < len(titles) == len(texts) <= MOST_FILES:
            raise GlassgraphError(f"Upload from 1 to {MOST_FILES} files at a time.")
        try:
            bodies = [base64.b64decode(text.rpartition(",")[2]) for text in texts]
        except (binascii.Error, ValueError):
            raise GlassgraphError("The upload arrived damaged. Upload it again.") from None
        if sum(map(len, bodies)) > self._service.settings.upload_mb * 2**20:
            raise GlassgraphError(too_large(self._service.settings.upload_mb))
        return [File(title[-200:], body, uploaded=True) for title, body in zip(titles, bodies, strict=True)]


def too_large(megabytes: int) -> str:
    return f"An upload may have at most {megabytes} MB. Compress the file, or give it to `glassgraph train`."


def _checked(kind: Any, sent: object) -> Any:
    try:
        return TypeAdapter(kind).validate_python(sent)
    except ValidationError as error:
        raise invalid_request(error) from None


def _preview(ticket: str, contents: Contents) -> Preview:
    top = contents.table.take(slice(PREVIEW_ROWS))
    cells = {name: column.cells() for name, column in list(top.columns.items())[:PREVIEW_COLUMNS]}
    names = contents.graphs.node_names
    if isinstance(names, list) and names[:PREVIEW_ROWS] not in cells.values():
        cells = {"node": names[:PREVIEW_ROWS]} | cells
    targets = possible_targets(contents.table)
    return Preview(
        ticket,
        contents.name,
        contents.summary(),
        contents.level == "node",
        contents.holds_molecules,
        list(contents.table.columns) if contents.edge_table is not None else [],
        cells,
        targets,
        contents.target if contents.target in targets else next(iter(targets)) if len(targets) == 1 else None,
        contents.notes,
        contents.loss(),
        contents.skipped[:MOST_LISTED],
    )
