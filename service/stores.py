"""flask-caching's stores, for sealed bytes. A store that fails is only ever a miss."""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path
from time import time
from typing import IO, Any

from flask_caching.backends.filesystemcache import FileSystemCache

from ..files import UNFINISHED, write_whole

BLOCK_BYTES = 4096
ABANDONED_SECONDS = 600
_NEVER_EXPIRES = bytes(4)
"""The header that the inherited `get` reads."""

logger = logging.getLogger(__name__)


class Verbatim:
    """Stands in for a store's own serialiser, which would unpickle an entry before its seal is checked."""

    def dumps(self, value: bytes) -> bytes:
        return value

    def loads(self, value: bytes | None) -> bytes | None:
        return value

    def load(self, file: IO[bytes]) -> bytes:
        return file.read()


class FileStore(FileSystemCache):
    """Bounded in bytes. When full it drops the least recently used fifth, so it seldom lists its files."""

    serializer: Any = Verbatim()

    def __init__(self, folder: Path, most_bytes: int) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(str(folder), threshold=0, default_timeout=0)
        self._folder, self._most_bytes = folder, most_bytes
        self._lock = threading.Lock()
        self._room = 0

    def get(self, key: str) -> Any:
        found = super().get(key)
        if found is not None:
            with suppress(OSError):
                os.utime(self._get_filename(key))
        return found

    def set(self, key: str, value: bytes, *_: Any, **__: Any) -> bool:
        size = _on_disk(len(value))
        if size > self._most_bytes // 5:
            return False
        with self._lock:
            if size > self._room:
                self._room = self._most_bytes - self._trim(self._most_bytes * 4 // 5)
                # Other processes may write here too, so look again before long.
                self._room = min(self._room, self._most_bytes // 5)
            self._room -= size
            if self._write(key, value):
                return True
            # The disk is probably full, and the user's bundles need it more.
            self._trim(self._trim(self._most_bytes) // 2)
            return False

    def _write(self, key: str, value: bytes) -> bool:
        """The inherited `set` leaves its partial file behind on a full disk."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(Path(self._get_filename(key)), _NEVER_EXPIRES, value, durable=False)
        except OSError as error:
            logger.warning("The cache in %s cannot be written: %s", self._folder, error.strerror)
            return False
        return True

    def _trim(self, allowed: int) -> int:
        """Drop the oldest entries until they fit, and return what the rest take."""
        entries = []
        with suppress(OSError):
            for path in [*self._folder.glob("[0-9a-f]" * 64), *self._folder.glob(f"{UNFINISHED}*")]:
                with suppress(OSError):
                    status = path.stat()
                    if path.name.startswith(UNFINISHED) and time() - status.st_mtime < ABANDONED_SECONDS:
                        continue
                    entries.append((status.st_mtime_ns, _on_disk(status.st_size), path))
        used = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if used <= allowed:
                break
            with suppress(OSError):
                path.unlink()
            used -= size
        return used


def _on_disk(size: int) -> int:
    return (size // BLOCK_BYTES + 1) * BLOCK_BYTES
