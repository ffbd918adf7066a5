"""Tells the user what a reader decided or left out."""

import logging

from ..graphs.contents import Contents

logger = logging.getLogger(__name__)


def findings(contents: Contents) -> list[str]:
    """The notes, then every row that was left out."""
    return [*contents.notes, *filter(None, [contents.loss()]), *(f"  {row}" for row in contents.skipped)]


def log_findings(contents: Contents) -> None:
    for line in findings(contents):
        logger.warning("%s", line)
