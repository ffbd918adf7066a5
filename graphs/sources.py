"""Where the files of a public data set come from: the data folder, else one pinned download."""

import csv
import gzip
import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from ..errors import GlassgraphError
from ..settings import read_settings


@dataclass(frozen=True)
class Source:
    file: str
    """The path inside a data folder."""
    sha256: str
    address: str


def _read_sources() -> dict[str, list[Source]]:
    sources: dict[str, list[Source]] = {}
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            sources.setdefault(row.pop("set"), []).append(Source(**row))
    return sources


SOURCES = _read_sources()
_PACKABLE = (".conllu", ".json", ".jsonl")


def is_present(name: str) -> bool:
    """Whether the set can be read with no download."""
    folders = [read_settings().data, _download_folder()]
    return any(folder is not None and _holds(folder, name) for folder in folders)


def locate(name: str) -> list[Path]:
    """The set's files, all in one folder and each matching its pinned checksum."""
    settings = read_settings()
    if settings.data is not None and _holds(settings.data, name):
        return _verified(settings.data, name)
    folder = _download_folder()
    if not settings.offline:
        return [_download(source, folder, name) for source in SOURCES[name]]
    if _holds(folder, name):
        return _verified(folder, name)
    raise GlassgraphError(
        f"The data set {name!r} is not on this computer, and GLASSGRAPH_OFFLINE forbids downloading it. "
        f"Unset GLASSGRAPH_OFFLINE, or {_by_hand(name)}."
    )


def _download_folder() -> Path:
    return read_settings().downloads or Path(pooch.os_cache("glassgraph")) / "data"


def _holds(folder: Path, name: str) -> bool:
    return all(_path(folder, source).is_file() for source in SOURCES[name])


def _path(folder: Path, source: Source) -> Path:
    """A large text file may be kept gzipped."""
    plain, packed = folder / source.file, folder / f"{source.file}.gz"
    return packed if plain.suffix in _PACKABLE and not plain.is_file() else plain


def _by_hand(name: str) -> str:
    return f"set GLASSGRAPH_DATA to a folder that has its files in {Path(SOURCES[name][0].file).parent}/"


def _verified(folder: Path, name: str) -> list[Path]:
    """Some of these files are pickles, so none is handed to a reader unchecked."""
    for source in SOURCES[name]:
        path = _path(folder, source)
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            checksum = None
        except OSError as error:
            raise GlassgraphError(
                f"{path} cannot be read: {error.strerror}. Check its permissions."
            ) from None
        if checksum != source.sha256:
            raise GlassgraphError(
                f"{path} is not the published file: its checksum differs. Replace it with {source.address}."
            )
    return [_path(folder, source) for source in SOURCES[name]]


def _download(source: Source, folder: Path, name: str) -> Path:
    """pooch keeps a file that is already there and intact, and never leaves a partial one."""
    path = folder / source.file
    try:
        pooch.retrieve(source.address, source.sha256, fname=path.name, path=path.parent, progressbar=True)
    except (OSError, ValueError) as error:
        # pooch reports a wrong checksum as a ValueError; network errors are OSErrors.
        cause = (
            "its checksum is not the pinned one" if isinstance(error, ValueError) else type(error).__name__
        )
        raise GlassgraphError(
            f"The data set {name!r} could not be downloaded from {source.address} into {folder} ({cause}). "
            f"Check the connection and try again, or {_by_hand(name)}."
        ) from error
    return path
