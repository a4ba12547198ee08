"""A run folder's copies of the user's recipes, weights and readers table.

With them the folder can be moved, and an edit during a run cannot mix two versions. Each is named by its content.
"""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from data_prep.owned_folder import OwnedFolder
from orchestrator.hashing import digest
from orchestrator.study.named_files import files_read
from orchestrator.study.schema import Study
from trainables.recipes.user_modules import RecipeCode, code_of

NAME_LENGTH = 16


def claim_copies(study: Study, files: OwnedFolder) -> None:
    """Refuse now, before anything is written, where a file of the user's is in a copy's way."""
    wanted = {_place_of(file, found := file_digest(file)): found for file in named_files(study).values()}
    for code in (code_of(method.recipe.file) for method in study.methods.values() if method.recipe.file):
        wanted |= {f"{_folder_of(code)}/{module.name}": bytes_digest(module.source) for module in code.modules}
    files.claim(name for name, content_hash in wanted.items() if not _holds(files.root / name, content_hash))


def with_copied_recipes(study: Study, files: OwnedFolder) -> Study:
    methods = dict(study.methods)
    for name, method in study.methods.items():
        if file := method.recipe.file:
            code = code_of(file)
            folder = _folder_of(code)
            for module in code.modules:
                if not _holds(files.root / folder / module.name, bytes_digest(module.source)):
                    files.write(f"{folder}/{module.name}", module.source, durable=True)
            methods[name] = replace(method, recipe=method.recipe.at(files.root / folder / file.name))
    return study.model_copy(update={"methods": methods})


def recipe_copy(run: Path, name: str) -> Path:
    """Checked. Format 1 copied the recipe's own file alone, and left its modules to PYTHONPATH."""
    copy = run / name
    if not copy.is_file() or copy.parent.name not in (_name_of(code_of(copy)), file_digest(copy)[:NAME_LENGTH]):
        raise InputError(f"{copy} is missing, or is not the recipe that ran. `nestfold run` copies it again.")
    return copy


def name_originals(message: str, copied: Study, as_written: Study) -> str:
    """A traceback should send users to the files that they edit."""
    for name, method in as_written.methods.items():
        if (copy := copied.methods[name].recipe.file) and (file := method.recipe.file):
            for module in code_of(file).modules if file.is_file() else ():
                message = message.replace(str(copy.parent / module.name), str(module.file))
    return message


def named_files(study: Study) -> dict[str, Path]:
    """The files that the study's settings and readers table name, where they exist, by their names as written."""
    names = [*files_read(study.methods.values()), *map(str, filter(None, [study.report.readers]))]
    return {name: Path(name) for name in names if Path(name).is_file()}


def copy_input(file: Path, files: OwnedFolder) -> str:
    """Return the copy's path within the folder."""
    content_hash = file_digest(file)
    name = _place_of(file, content_hash)
    if not _holds(files.root / name, content_hash):
        with files.file(name, durable=True) as scratch:
            shutil.copyfile(file, scratch)
    return name


def input_copy(run: Path, name: str) -> Path | None:
    """None where it is missing or has changed."""
    copy = run / name
    return copy if _holds(copy, copy.parent.name) else None


def checked_copies(run: Path, names: Mapping[str, str]) -> dict[str, str]:
    return {written: name for written, name in names.items() if input_copy(run, name)}


def _place_of(file: Path, content_hash: str) -> str:
    return f"inputs/{content_hash[:NAME_LENGTH]}/{file.name}"


def _folder_of(code: RecipeCode) -> str:
    return f"recipes/{_name_of(code)}"


def _name_of(code: RecipeCode) -> str:
    main, *others = code.modules
    modules = {module.name: bytes_digest(module.source) for module in code.modules}
    return (digest(modules) if others else bytes_digest(main.source))[:NAME_LENGTH]


def _holds(file: Path, content_hash: str) -> bool:
    return file.is_file() and file_digest(file).startswith(content_hash)
