"""Results kept under hashes of everything that they depend on.

flask-caching's `memoize` keys on the printed form of its arguments, which is the same for different graphs of
one shape. So every key is made here, from content.
"""

import hashlib
import json
import logging
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from flask_caching.backends.base import BaseCache

from .sealing import pack, seal, unseal

Result = TypeVar("Result")

PACKAGE = Path(__file__).parents[1]
MOST_BYTES = 64 * 2**20

logger = logging.getLogger(__name__)


@cache
def code_version() -> str:
    """A hash of the package's source and of the releases of the libraries that compute."""
    releases = [version(library).partition("+")[0] for library in ("torch", "torch-geometric")]
    digest = hashlib.sha256(" ".join(releases).encode())
    for marker in [PACKAGE / "__init__.py", *sorted(PACKAGE.glob("*/__init__.py"))]:
        for source in sorted(marker.parent.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def cache_key(fingerprint: str, kind: str, **request: object) -> str:
    """The key of one result. `fingerprint` hashes the model and data; `request` is plain JSON."""
    content = json.dumps([code_version(), fingerprint, kind, request], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


class ResultCache:
    """The latest results in memory, in front of an optional flask-caching store that outlives the process."""

    def __init__(self, store: BaseCache | None = None, secret: bytes = b"") -> None:
        # Now, while the files are still those that were imported: an upgrade may replace them.
        code_version()
        self._store, self._secret = store, secret
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_bytes = 0
        self._computing: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def has(self, key: str) -> bool:
        return self._find(key) is not None

    def fetch(self, key: str, compute: Callable[[], Result]) -> Result:
        """The result under `key`, computed if it is not there, once for all who ask. No failure is kept."""
        with self._lock:
            computing = self._computing.setdefault(key, threading.RLock())
        with computing:
            packed = self._find(key)
            if packed is None:
                result = compute()
                packed = pack(result)
                self._remember(key, packed)
                if self._store is not None:
                    self._store.set(key, seal(self._secret, key, packed))
                return result
        return cast(Result, pickle.loads(packed))

    def _find(self, key: str) -> bytes | None:
        with self._lock:
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
        if self._store is None or (sealed := self._store.get(key)) is None:
            return None
        packed = unseal(self._secret, key, sealed)
        if packed is None:
            logger.warning("A cache entry is damaged, and will be computed again")
        else:
            self._remember(key, packed)
        return packed

    def _remember(self, key: str, packed: bytes) -> None:
        with self._lock:
            self._recent_bytes += len(packed) - len(self._recent.pop(key, b""))
            self._recent[key] = packed
            while self._recent_bytes > MOST_BYTES and len(self._recent) > 1:
                self._recent_bytes -= len(self._recent.popitem(last=False)[1])
