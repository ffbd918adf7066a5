"""From a cold process to the first answer, against the time that importing the libraries takes."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from playwright.sync_api import Browser
from serving import COMMAND, chromium, server
from timing import Race, race_table, seconds

ROUNDS = 7
IMPORTS = "import os, torch, torch_geometric, dash; os._exit(0)"
"""Without the interpreter's own ending, which would add a second."""


def _run(*words: str) -> float:
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True))


def _first_screen(browser: Browser) -> float:
    """With nothing cached, in the server or in the browser."""
    with browser.new_page() as page:
        started = time.perf_counter()
        with server() as (url, _):
            page.goto(url, wait_until="commit")
            page.wait_for_function("() => document.getElementById('graph-0')?._cyreg?.cy.nodes().length")
            return time.perf_counter() - started


def report(device: str) -> Iterator[str]:
    with chromium() as browser:
        rounds = [
            (
                _run(sys.executable, "-c", IMPORTS),
                _run(COMMAND, "--help"),
                _run(COMMAND, "explain", "topics", "10"),
                _first_screen(browser),
            )
            for _ in range(ROUNDS)
        ]
    imports, helped, explained, painted = map(median, zip(*rounds, strict=True))
    yield from race_table(
        [
            Race("`glassgraph --help`", helped, imports, None),
            Race("`glassgraph explain topics 10`", explained, imports, 1 / 1.5),
            Race("`glassgraph serve`, until the heat maps are drawn", painted, imports, 1 / 1.5),
        ]
    )
