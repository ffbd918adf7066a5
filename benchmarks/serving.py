"""A real server on loopback, with an empty cache, and a browser."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

COMMAND = str(Path(sys.executable).with_name("glassgraph"))


@contextmanager
def server(*cases: str) -> Iterator[tuple[str, int]]:
    """Its address, and its process's id."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"GLASSGRAPH_HOME": home, "GLASSGRAPH_LOG_LEVEL": "warning"}
        command = [COMMAND, "serve", *cases, "--port", "0"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[-1], process.pid
            finally:
                process.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
