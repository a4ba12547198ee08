"""Users' recipe files are copied into the run folder, so that an edit during a run cannot mix two versions."""

from dataclasses import replace
from pathlib import Path

from data_prep.files import whole_file
from data_prep.hashing import bytes_digest
from orchestrator.study.schema import Study


def with_copied_recipes(study: Study, run: Path) -> Study:
    methods = dict(study.methods)
    for name, method in study.methods.items():
        if file := method.recipe.file:
            content = file.read_bytes()
            copy = run / "recipes" / bytes_digest(content)[:16] / file.name
            with whole_file(copy, durable=True) as scratch:
                scratch.write_bytes(content)
            methods[name] = replace(method, recipe=method.recipe.at(copy))
    return study.model_copy(update={"methods": methods})


def name_originals(message: str, copied: Study, as_written: Study) -> str:
    """A traceback should send users to the file that they edit."""
    for name, method in copied.methods.items():
        if copy := method.recipe.file:
            message = message.replace(str(copy), str(as_written.methods[name].recipe.file))
    return message
