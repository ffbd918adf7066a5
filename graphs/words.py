"""What the text cases share: reading a text file, and numbers for words with no vocabulary."""

import gzip
import zlib
from pathlib import Path

from ..errors import GlassgraphError


def hashed(word: str, buckets: int) -> int:
    """A number from 1 to `buckets` − 1, whatever the word's case. 0 is left for "no word"."""
    return 1 + zlib.crc32(word.lower().encode(errors="replace")) % (buckets - 1)


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GlassgraphError(f"{name}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: str | Path) -> str:
    """The text of a file, which is unpacked if its name ends in .gz."""
    path = Path(path)
    try:
        content = path.read_bytes()
        return decode(gzip.decompress(content) if path.suffix == ".gz" else content, path.name)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise GlassgraphError(f"{path} cannot be read: {cause}. Check the path and the file.") from None
