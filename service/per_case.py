"""Remembers what is found out about a case."""

import threading
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from ..case import Case

Found = TypeVar("Found")


def per_case(find: Callable[[Case], Found]) -> Callable[[Case], Found]:
    """Remembers one answer for each case, for as long as the case lives."""
    answers: WeakKeyDictionary[Case, Found] = WeakKeyDictionary()
    locks: WeakKeyDictionary[Case, threading.Lock] = WeakKeyDictionary()

    def remembered(case: Case) -> Found:
        with locks.setdefault(case, threading.Lock()):
            if case not in answers:
                answers[case] = find(case)
        return answers[case]

    return remembered
