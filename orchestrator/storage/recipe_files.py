"""Users' recipe files are copied into the run folder, so that an edit during a run cannot mix two versions."""

import hashlib
from pathlib import Path

from data_prep.files import whole_file
from orchestrator.study.schema import Study


def recipe_file(recipe: str) -> Path | None:
    file, colon, _ = recipe.rpartition(":")
    return Path(file) if colon else None


def with_file(recipe: str, file: Path) -> str:
    return f"{file}:{recipe.rpartition(':')[2]}"


def frozen_study(study: Study, run: Path) -> Study:
    methods = dict(study.methods)
    for name, method in study.methods.items():
        if file := recipe_file(method["recipe"]):
            content = file.read_bytes()
            copy = run / "recipes" / hashlib.sha256(content).hexdigest()[:16] / file.name
            with whole_file(copy, durable=True) as scratch:
                scratch.write_bytes(content)
            methods[name] = {**method, "recipe": with_file(method["recipe"], copy)}
    return study.model_copy(update={"methods": methods})


def name_originals(message: str, frozen: Study, as_written: Study) -> str:
    """A traceback should send users to the file that they edit."""
    for name, method in frozen.methods.items():
        if copy := recipe_file(method["recipe"]):
            message = message.replace(str(copy), str(recipe_file(as_written.methods[name]["recipe"])))
    return message
