"""Long jobs stand aside while a click is answered: all threads share one interpreter, and one GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

PAUSE_PER_SECOND_OF_WORK = 4
"""So a long job keeps a fifth of the time, however many clicks there are."""
LONGEST_PAUSE = 1.0

_clicking: set[int] = set()
_changed = threading.Condition()


@contextmanager
def clicking(now: bool = True) -> Iterator[None]:
    """Says for a while that this thread answers a click or, with False, that it only waits."""
    before = threading.get_ident() in _clicking
    _mark(now)
    try:
        yield
    finally:
        _mark(before)


def _mark(now: bool) -> None:
    with _changed:
        (_clicking.add if now else _clicking.discard)(threading.get_ident())
        if not _clicking:
            _changed.notify_all()


def courtesy() -> Callable[[], None]:
    """For one long job to call between its steps."""
    allowance, resumed = 0.0, monotonic()

    def stand_aside() -> None:
        nonlocal allowance, resumed
        paused = monotonic()
        allowance = min(allowance + (paused - resumed) * PAUSE_PER_SECOND_OF_WORK, LONGEST_PAUSE)
        with _changed:
            _changed.wait_for(lambda: not _clicking, max(allowance, 0))
        resumed = monotonic()
        allowance -= resumed - paused

    return stand_aside
