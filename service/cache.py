"""Results kept under hashes of everything that they depend on.

flask-caching's `memoize` keys on the printed form of its arguments, which is the same for different graphs of
one shape. So every key is made here, from content.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar, cast

from flask_caching.backends.base import BaseCache
from flask_caching.backends.simplecache import SimpleCache

Result = TypeVar("Result")

PACKAGE = Path(__file__).parents[1]
MOST_ENTRIES = 1000
MOST_BYTES = 128 * 2**20
# With no timeout at all, a full SimpleCache empties itself; with one, it drops its oldest entries.
LIFETIME_SECONDS = 24 * 3600


@cache
def code_version() -> str:
    """A hash of the package's source and of the versions of the libraries that compute."""
    digest = hashlib.sha256(f"{version('torch')} {version('torch-geometric')}".encode())
    for marker in [PACKAGE / "__init__.py", *sorted(PACKAGE.glob("*/__init__.py"))]:
        for source in sorted(marker.parent.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def cache_key(fingerprint: str, kind: str, **request: object) -> str:
    """The key of one result. `fingerprint` hashes the model and data; `request` is plain JSON."""
    content = json.dumps([code_version(), fingerprint, kind, request], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


class MemoryStore(SimpleCache):
    """Bounded in bytes as well as entries, since one explanation of a whole graph can take megabytes."""

    def _over_threshold(self) -> bool:
        return super()._over_threshold() or sum(len(entry) for _, entry in self._cache.values()) > MOST_BYTES


class ResultCache:
    """A flask-caching store, by default in this process's memory."""

    def __init__(self, store: BaseCache | None = None) -> None:
        self.store = store or MemoryStore(threshold=MOST_ENTRIES, default_timeout=LIFETIME_SECONDS)

    def has(self, key: str) -> bool:
        return bool(self.store.has(key))

    def fetch(self, key: str, compute: Callable[[], Result]) -> Result:
        """The result under `key`, computed if it is not there. A failure is not kept."""
        found = self.store.get(key)
        if found is None:
            found = compute()
            self.store.set(key, found)
        return cast(Result, found)
