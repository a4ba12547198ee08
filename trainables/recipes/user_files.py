"""Loads a user's recipe from its file, afresh whenever the content changes."""

import functools
import hashlib
import inspect
import itertools
import sys
import traceback
import types
from pathlib import Path
from typing import TYPE_CHECKING

from trainables.contract.request import RecipeError
from trainables.contract.settings import Settings

if TYPE_CHECKING:
    from trainables.contract.recipe import Recipe

MAX_FILE_BYTES = 10_000_000


def content_hash(file: Path, name: str) -> str:
    return _digest(_source(file), name)


def recipe_type(file: Path, name: str) -> "type[Recipe]":
    return _load(file, name, _source(file))


def users_traceback(error: BaseException, file: Path | None) -> str:
    """The traceback from the first frame in the user's file onward."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = list(itertools.dropwhile(lambda frame: frame.filename != str(file), frames))
    return "".join([*traceback.format_list(theirs), *traceback.format_exception_only(error)]).rstrip()


def _digest(source: bytes, name: str) -> str:
    return hashlib.sha256(name.encode() + b":" + source).hexdigest()[:32]


def _source(file: Path) -> bytes:
    if not file.is_file():
        raise RecipeError(f"there is no recipe file {file}")
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise RecipeError(f"the recipe file {file} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return file.read_bytes()
    except OSError as error:
        raise RecipeError(f"cannot read the recipe file {file}: {error.strerror}") from error


@functools.lru_cache(maxsize=64)
def _load(file: Path, name: str, source: bytes) -> "type[Recipe]":
    from trainables.contract.recipe import Recipe
    from trainables.recipes.function_recipe import recipe_from_function

    module = _run(file, name, source)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise RecipeError(f"{file} defines no {name}; it defines {', '.join(defined) or 'nothing'}")
    found = getattr(module, name)
    if not (inspect.isclass(found) and issubclass(found, Recipe)):
        if not callable(found):
            raise RecipeError(f"{file}: {name} must be a Recipe subclass, or a function that returns a torch.nn.Module")
        return recipe_from_function(found)
    if not (inspect.isclass(found.Settings) and issubclass(found.Settings, Settings)):
        raise RecipeError(f"{file}: {name}.Settings must be a subclass of nestfold.Settings")
    if "__dataclass_fields__" not in vars(found.Settings):
        raise RecipeError(f"{file}: put @dataclass(frozen=True) above {name}.Settings, or its settings are ignored")
    if inspect.isabstract(found):
        raise RecipeError(f"{file}: {name} must define network(self, task)")
    return found


def _run(file: Path, name: str, source: bytes) -> types.ModuleType:
    # Not importlib: its bytecode cache trusts size and modification time, and so can miss an edit.
    module = types.ModuleType(f"nestfold_recipe_{_digest(source, name)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look annotations up there
    try:
        exec(compile(source, str(file), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise RecipeError(f"the recipe file {file} failed to load:\n{users_traceback(error, file)}") from error
    return module
