"""Keeps a long-lived process at the size of what it holds.

Left alone, glibc gives each thread a heap of its own, and never returns the holes that freed tensors and
buffers leave between small, lasting blocks. A busy server then grows although it keeps nothing more.
"""

import ctypes
import os
import platform
import threading
from functools import cache
from time import sleep

RELEASE_SECONDS = 20
"""Seldom, since pages that are needed again must be faulted in again."""
_M_ARENA_MAX = -8


@cache
def keep_memory_level() -> None:
    """Call it early: a thread that already has a heap keeps it."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    if "MALLOC_ARENA_MAX" not in os.environ:
        # The interpreter's lock already makes threads take turns, so they seldom meet at the one heap.
        libc.mallopt(_M_ARENA_MAX, 1)

    def release() -> None:
        while True:
            sleep(RELEASE_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=release, name="glassgraph-memory", daemon=True).start()
