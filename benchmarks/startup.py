"""From a cold process to the first answer, against the time that importing the libraries takes."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from timing import Race, seconds

COMMAND = str(Path(sys.executable).with_name("glassgraph"))
_RUNS = 3


def _run(*words: str) -> float:
    return statistics.median(
        seconds(lambda: subprocess.run(words, check=True, capture_output=True)) for _ in range(_RUNS)
    )


def _first_screen(page: Page) -> float:
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as home:
        servers = []

        def paint() -> None:
            environment = os.environ | {"GLASSGRAPH_HOME": home}
            servers.append(
                subprocess.Popen(
                    [COMMAND, "serve", "--port", "0"],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    env=environment,
                )
            )
            page.goto(
                next(
                    word
                    for line in servers[0].stdout or ()
                    for word in line.split()
                    if word.startswith("http")
                )
            )
            page.wait_for_function(
                "() => [...document.querySelectorAll('div')].some(d => d._cyreg?.cy.nodes().length)"
            )

        try:
            return seconds(paint)
        finally:
            servers[0].terminate()
            servers[0].communicate()


def races(device: str) -> Iterator[Race]:
    imports = _run(sys.executable, "-c", "import torch, torch_geometric, dash")
    yield Race(
        "`glassgraph --help`, against importing torch, PyG and Dash", _run(COMMAND, "--help"), imports, None
    )
    yield Race(
        "`glassgraph explain topics 10`, against the same",
        _run(COMMAND, "explain", "topics", "10"),
        imports,
        None,
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        painted = statistics.median(_first_screen(browser.new_page()) for _ in range(_RUNS))
    yield Race("The first screen of `glassgraph serve`, against the same", painted, imports, 1 / 1.5)
