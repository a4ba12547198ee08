"""Loads a user's recipe from its file, afresh whenever that or one of its modules changes."""

import functools
import hashlib
import inspect
import itertools
import traceback
import types
from pathlib import Path
from typing import TYPE_CHECKING

from trainables.contract.linear import LinearRecipe, LinearSettings
from trainables.contract.request import RecipeError
from trainables.contract.settings import Settings
from trainables.recipes.private_package import PrivatePackage
from trainables.recipes.user_modules import Module, code_of, library_stamps

if TYPE_CHECKING:
    from trainables.contract.recipe import Recipe


def content_hash(file: Path, name: str) -> str:
    """Of the file, the modules that it imports, and the versions of its other libraries."""
    code = code_of(file)
    main, *others = code.modules
    imported = [(module.name, module.source) for module in others], library_stamps(code)
    beside = repr(imported).encode() if any(imported) else b""
    return hashlib.sha256(name.encode() + b":" + main.source + beside).hexdigest()[:32]


def recipe_type(file: Path, name: str) -> "type[Recipe | LinearRecipe]":
    return _load(code_of(file).modules, name)


def users_traceback(error: BaseException, file: Path | None) -> str:
    """The traceback from the first frame in the user's file onward."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = list(itertools.dropwhile(lambda frame: frame.filename != str(file), frames))
    theirs = [frame for frame in theirs if not frame.filename.endswith(("private_package.py", "_bootstrap>"))]
    return "".join([*traceback.format_list(theirs), *traceback.format_exception_only(error)]).rstrip()


@functools.lru_cache(maxsize=64)
def _load(modules: tuple[Module, ...], name: str) -> "type[Recipe | LinearRecipe]":
    from trainables.contract.recipe import Recipe
    from trainables.recipes.function_recipe import recipe_from_function

    file, module = modules[0].file, _run(modules)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise RecipeError(f"{file} defines no {name}; it defines {', '.join(defined) or 'nothing'}")
    found = getattr(module, name)
    if not (inspect.isclass(found) and issubclass(found, Recipe | LinearRecipe)):
        if not callable(found):
            raise RecipeError(f"{file}: {name} must be a Recipe subclass, or a function that returns a torch.nn.Module")
        return recipe_from_function(found)
    base, method = (LinearSettings, "encoder") if issubclass(found, LinearRecipe) else (Settings, "network")
    if not (inspect.isclass(found.Settings) and issubclass(found.Settings, base)):
        raise RecipeError(f"{file}: {name}.Settings must be a subclass of nestfold.{base.__name__}")
    if "__dataclass_fields__" not in vars(found.Settings):
        raise RecipeError(f"{file}: put @dataclass(frozen=True) above {name}.Settings, or its settings are ignored")
    if inspect.isabstract(found):
        raise RecipeError(f"{file}: {name} must define {method}(self, task)")
    return found


def _run(modules: tuple[Module, ...]) -> types.ModuleType:
    try:
        return PrivatePackage(modules).run()
    except (Exception, SystemExit) as error:
        file = modules[0].file
        raise RecipeError(f"the recipe file {file} failed to load:\n{users_traceback(error, file)}") from error
