"""The SHA-256 of a file or of bytes, in hexadecimal."""

import hashlib
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(content: bytes) -> str:
    """Equal to the `file_digest` of a file with this content."""
    return hashlib.sha256(content).hexdigest()
