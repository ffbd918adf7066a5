"""A user's file as a name and bytes, and the limits on what it may hold.

Readers see nothing else, so the name of an upload is never a path.
"""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..errors import GlassgraphError

LIMITS = {
    "bytes": 2_000_000_000,
    "nodes": 5_000_000,
    "edges": 25_000_000,
    "edges to train on": 5_000_000,
    "graphs": 500_000,
    "lines": 26_000_000,
    "columns": 20_000,
    "values": 250_000_000,
    "spreadsheet cells": 20_000_000,
}
# An archive may unpack to the larger of these two. Real tables and arrays shrink far less.
_ALWAYS_UNPACKED, _MOST_SHRINKAGE = 250_000_000, 100
ARCHIVE_FAULTS = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile)


def check_size(name: str, count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise GlassgraphError(
            f"{name} has more than {LIMITS[what]:,} {what}, which is the limit. Use a part of it."
        )


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def quoted(text: str, longest: int = 60) -> str:
    short = text if len(text) <= longest else text[:longest] + "…"
    # `repr` would double a SMILES's backslashes.
    return f"'{short}'" if short.isprintable() else repr(short)


@dataclass(frozen=True)
class File:
    name: str
    content: bytes = field(repr=False)
    uploaded: bool = False

    @classmethod
    def at(cls, path: str | Path) -> "File":
        path = Path(path)
        try:
            check_size(path.name, path.stat().st_size, "bytes")
            return cls(path.name, path.read_bytes())
        except OSError as error:
            raise GlassgraphError(f"{path} cannot be read: {error.strerror}. Check the path.") from None

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise GlassgraphError(
                f"{self.name} is not UTF-8 text (line {line:,}). Save it as UTF-8; in Excel, as “CSV UTF-8”."
            ) from None

    @contextmanager
    def read_as(self, kind: str, *failures: type[Exception]) -> Iterator[None]:
        """Turns a parser's `failures` into a refusal."""
        try:
            yield
        except failures as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise GlassgraphError(
                f"{self.name} cannot be read as {kind} ({cause}). Correct it, or save it again."
            ) from error

    def archive(self) -> zipfile.ZipFile:
        """`zipfile` stops at each member's declared size, so checking those is enough."""
        with self.read_as(f"a {self.suffix} file", *ARCHIVE_FAULTS):
            archive = zipfile.ZipFile(io.BytesIO(self.content))
        self._check_unpacked(sum(member.file_size for member in archive.infolist()))
        # The other methods cannot be stopped part-way through a block.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in archive.infolist()):
            raise GlassgraphError(
                f"{self.name} is packed in an unusual way. Unpack it, or zip it with Deflate."
            )
        return archive

    def unpacked(self) -> list["File"]:
        """The members of a .zip or .gz file, or else the file itself."""
        with self.read_as("an archive", *ARCHIVE_FAULTS):
            if self.suffix == ".gz":
                content = gzip.GzipFile(fileobj=io.BytesIO(self.content)).read(self._most_unpacked + 1)
                self._check_unpacked(len(content))
                return [File(self.stem, content, self.uploaded)]
            if self.suffix != ".zip":
                return [self]
            archive = self.archive()
            return [
                File(name, archive.open(member).read(member.file_size), self.uploaded)
                for member in archive.infolist()
                if not member.is_dir() and not (name := PurePosixPath(member.filename).name).startswith(".")
            ]

    @property
    def _most_unpacked(self) -> int:
        return min(max(_ALWAYS_UNPACKED, _MOST_SHRINKAGE * len(self.content)), LIMITS["bytes"])

    def _check_unpacked(self, size: int) -> None:
        if size > self._most_unpacked:
            raise GlassgraphError(
                f"{self.name} unpacks to more than {self._most_unpacked // 10**6:,} MB, the limit for "
                "an archive of its size. If it is what you meant, save it without compression."
            )
