"""The JSON files that carry a format version: run.json and model.json."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder


class DamagedFile(InputError):
    def __init__(self, file: Path) -> None:
        super().__init__(f"{file} is damaged, or is not nestfold's.")


def read_versioned(file: Path, what: str, newest: int) -> tuple[int, dict[str, Any]]:
    """The file's version, and its other keys for its own type to parse."""
    if not file.is_file():
        raise InputError(f"{file.parent} is not a {what}: it has no {file.name}.")
    try:
        content: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError):
        raise DamagedFile(file) from None
    if version > newest:
        raise InputError(f"{file} has format version {version}; this nestfold reads up to {newest}. Upgrade it.")
    return version, {key: value for key, value in content.items() if key != "format_version"}


def write_versioned(files: OwnedFolder, name: str, version: int, content: Mapping[str, object]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=1, ensure_ascii=False)
    files.write(name, text.encode(errors="backslashreplace"), durable=True)
