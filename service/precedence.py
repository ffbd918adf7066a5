"""Long jobs stand aside while a click is answered: all threads share one interpreter, and one GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

PAUSE_PER_SECOND_OF_WORK = 4
"""So a long job keeps a fifth of the time, however many clicks there are."""
LONGEST_PAUSE = 1.0


class Precedence:
    def __init__(self) -> None:
        self._clicks = 0
        self._changed = threading.Condition()

    @contextmanager
    def click(self) -> Iterator[None]:
        with self._changed:
            self._clicks += 1
        try:
            yield
        finally:
            with self._changed:
                self._clicks -= 1
                if not self._clicks:
                    self._changed.notify_all()

    def courtesy(self) -> Callable[[], None]:
        """For one long job to call between its steps."""
        allowance, resumed = 0.0, monotonic()

        def stand_aside() -> None:
            nonlocal allowance, resumed
            paused = monotonic()
            allowance = min(allowance + (paused - resumed) * PAUSE_PER_SECOND_OF_WORK, LONGEST_PAUSE)
            with self._changed:
                self._changed.wait_for(lambda: not self._clicks, max(allowance, 0))
            resumed = monotonic()
            allowance -= resumed - paused

        return stand_aside
