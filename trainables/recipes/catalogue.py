"""Recipes by name. For the built-in ones, only `load_recipe` imports torch."""

import dataclasses
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trainables.contract import user_files
from trainables.contract.request import RecipeError
from trainables.contract.settings import ContrastiveSettings, CurriculumSettings, Settings
from trainables.networks import pretrained

if TYPE_CHECKING:
    from trainables.contract.recipe import Recipe


class _BuiltIn(NamedTuple):
    location: str
    settings: type[Settings]
    version: str  # raise it with any change that alters a fit's numbers, or stale fits are reused


_BUILT_IN = {
    "contrastive": _BuiltIn("trainables.recipes.contrastive:Contrastive", ContrastiveSettings, "1"),
    "curriculum": _BuiltIn("trainables.recipes.curriculum:Curriculum", CurriculumSettings, "1"),
}
BUILT_IN_RECIPES = tuple(_BUILT_IN)


def settings_type(recipe: str) -> type[Settings]:
    """The frozen dataclass of a recipe's settings."""
    return _BUILT_IN[recipe].settings if recipe in _BUILT_IN else _recipe_type(recipe).Settings


def recipe_version(recipe: str) -> str:
    """Changes whenever the recipe's results may."""
    return _BUILT_IN[recipe].version if recipe in _BUILT_IN else user_files.content_hash(*_file_and_name(recipe))


def check_data(recipe: str, settings: dict[str, Any], sample_shape: tuple[int, ...]) -> None:
    """Raise RecipeError if the recipe cannot take samples of this shape, (channels, *edges)."""
    _filled(recipe, settings).check_data(tuple(sample_shape))


def pretrained_file(recipe: str, settings: dict[str, Any]) -> Path | None:
    """Find or fetch the weights that fits start from. None means that the settings ask for none."""
    filled = _filled(recipe, settings)
    named = getattr(filled, "weights", None)
    local = Path(named) if isinstance(named, str) else None
    if local is not None and not local.is_file():
        raise RecipeError(f"weights: there is no file {local}")
    if not isinstance(filled, CurriculumSettings):
        return local
    return pretrained.find(filled.model, local, download=filled.pretrained and local is None)


def load_recipe(recipe: str, settings: dict[str, Any]) -> "Recipe":
    return _recipe_type(recipe)(_filled(recipe, settings))


def _filled(recipe: str, settings: dict[str, Any]) -> Settings:
    kind = settings_type(recipe)
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := sorted(set(settings) - set(known)):
        raise RecipeError(f"{recipe} has no setting {', '.join(unknown)}; it has {', '.join(known)}")
    try:
        return kind(**settings)
    except ValueError as error:
        raise RecipeError(str(error)) from error


def _recipe_type(recipe: str) -> "type[Recipe]":
    if recipe in _BUILT_IN:
        return pkgutil.resolve_name(_BUILT_IN[recipe].location)
    return user_files.recipe_type(*_file_and_name(recipe))


def _file_and_name(recipe: str) -> tuple[Path, str]:
    file, _, name = recipe.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise RecipeError(f"unknown recipe {recipe!r}: use {', '.join(_BUILT_IN)}, or your own as my_file.py:Name")
    return Path(file), name
