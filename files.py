"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from pathlib import Path

UNFINISHED = ".saving-"
"""A process that is killed while it writes leaves a file of this name and a number."""


def write_whole(path: Path, *parts: bytes, durable: bool = True) -> None:
    """A `durable` file also outlasts a power cut, which takes some milliseconds."""
    draft = path.with_name(f"{UNFINISHED}{secrets.randbits(64)}")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
