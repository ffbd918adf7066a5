"""Builds the wheel and installs it outside the checkout, with no network."""

import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")

_scratch = tempfile.TemporaryDirectory(prefix="glassgraph-wheel-")


def _pip(*arguments):
    options = ["--quiet", "--no-deps", "--no-index", "--disable-pip-version-check"]
    done = subprocess.run([sys.executable, "-m", "pip", *arguments, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@cache
def source():
    """A copy, because setuptools leaves files where it builds and would put stale ones in the next wheel."""
    return shutil.copytree(ROOT, Path(_scratch.name) / "source", ignore=NOT_SOURCE)


@cache
def wheel():
    _pip("wheel", "--no-build-isolation", "--wheel-dir", _scratch.name, source())
    return next(Path(_scratch.name).glob("glassgraph-*.whl"))


@cache
def installed():
    """The folder to put on PYTHONPATH."""
    site = Path(_scratch.name) / "site"
    _pip("install", "--target", site, wheel())
    return site
