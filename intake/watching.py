"""Notices which files a user's code reads, so that its case can be opened again when one is replaced."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

MOST_WATCHED = 100
"""Each file is looked at on every request, and a data set may have one for each graph."""


class Stamp(NamedTuple):
    size: int
    modified: int
    inode: int


_opened: ContextVar[dict[Path, Stamp | None] | None] = ContextVar("opened", default=None)


def stamp(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError):
        found = path.stat()
        return Stamp(found.st_size, found.st_mtime_ns, found.st_ino)
    return None


@cache
def _listen() -> None:
    """Python's audit event is the one place that `torch.load`, NumPy, pandas and `open` all pass."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0])).absolute()
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                # A log changes with every opening of the case, which would then never end.
                opened[path] = None
            else:
                opened.setdefault(path, stamp(path))

    sys.addaudithook(hear)


@contextmanager
def files_read() -> Iterator[dict[Path, Stamp]]:
    """Afterwards it holds the largest of the user's files that the block only read, as they were then."""
    _listen()
    opened: dict[Path, Stamp | None] = {}
    read: dict[Path, Stamp] = {}
    token = _opened.set(opened)
    try:
        yield read
    finally:
        _opened.reset(token)
    own = [(found, path) for path, found in opened.items() if found and _is_users(path)]
    read |= {path: found for found, path in sorted(own)[-MOST_WATCHED:]}


def _is_users(path: Path) -> bool:
    """Python keeps the modules that it has imported, so opening the case again would not read those."""
    system = ("/proc", "/sys", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    return path.suffix not in (".py", ".pyc") and not any(map(path.is_relative_to, system)) and path.is_file()
