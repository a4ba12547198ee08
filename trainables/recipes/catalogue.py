"""Recipes by reference. For the built-in ones, only `load_recipe` imports torch."""

import dataclasses
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from trainables.contract.linear import LinearRecipe, LinearSettings
from trainables.contract.references import RecipeReference, WeightsFile, WeightsSource
from trainables.contract.request import RecipeError, SettingValues
from trainables.contract.settings import RecipeSettings, Settings
from trainables.networks import pretrained
from trainables.recipes import user_files
from trainables.recipes.built_in_settings import ContrastiveSettings, CurriculumSettings
from trainables.recipes.ensemble_settings import ENSEMBLE, EnsembleSettings
from trainables.recipes.finetune_settings import FinetuneSettings
from trainables.recipes.probe_settings import ProbeSettings
from trainables.recipes.table import TableSettings

if TYPE_CHECKING:
    from trainables.contract.recipe import Recipe


class _BuiltIn(NamedTuple):
    location: str
    settings: type[RecipeSettings]


_BUILT_IN = {
    RecipeReference("contrastive"): _BuiltIn("trainables.recipes.contrastive:Contrastive", ContrastiveSettings),
    RecipeReference("curriculum"): _BuiltIn("trainables.recipes.curriculum:Curriculum", CurriculumSettings),
    RecipeReference("finetune"): _BuiltIn("trainables.recipes.finetune:Finetune", FinetuneSettings),
    RecipeReference("probe"): _BuiltIn("trainables.recipes.probe:Probe", ProbeSettings),
    RecipeReference("table"): _BuiltIn("trainables.recipes.table:Table", TableSettings),
    ENSEMBLE: _BuiltIn("", EnsembleSettings),  # it has no fits, so nothing loads it
}
BUILT_IN_RECIPES = tuple(map(str, _BUILT_IN))


def settings_type(recipe: RecipeReference) -> type[RecipeSettings]:
    """The frozen dataclass of a recipe's settings."""
    return _BUILT_IN[recipe].settings if recipe in _BUILT_IN else _recipe_type(recipe).Settings


def is_linear(recipe: RecipeReference) -> bool:
    """Whether its fits solve a linear head. They have no budget, and take milliseconds."""
    return issubclass(settings_type(recipe), LinearSettings)


def unused_settings(recipe: RecipeReference, values: SettingValues) -> set[str]:
    """Those that these values leave without effect. A user's code may give any setting any meaning."""
    return _BUILT_IN[recipe].settings.unused(values) if recipe in _BUILT_IN else set()


def linear_settings(recipe: RecipeReference, settings: SettingValues) -> LinearSettings:
    filled = _filled(recipe, settings)
    assert isinstance(filled, LinearSettings), f"{recipe} is not a linear recipe"
    return filled


def recipe_version(recipe: RecipeReference) -> str:
    """Of a user's code. A built-in recipe's is in the hash of all the training code, and "1" was format 1's."""
    return "1" if recipe in _BUILT_IN else user_files.content_hash(_file_of(recipe), recipe.name)


def check_data(recipe: RecipeReference, settings: SettingValues, sample_shape: tuple[int, ...]) -> None:
    """Raise RecipeError if the recipe cannot take samples of this shape, (channels, *edges)."""
    _filled(recipe, settings).check_data(tuple(sample_shape))


def describe(recipe: RecipeReference, settings: SettingValues) -> list[str]:
    """A built-in recipe's words are not taken for a user's, which may share its settings and change all else."""
    filled = _filled(recipe, settings)
    borrowed = any(type(filled).describe is own.settings.describe for own in _BUILT_IN.values())
    if recipe in _BUILT_IN or not borrowed:
        return filled.describe()
    if isinstance(filled, LinearSettings):
        return LinearSettings.describe(filled)
    return Settings.describe(filled) if isinstance(filled, Settings) else filled.describe()


def pretrained_file(recipe: RecipeReference, settings: SettingValues) -> WeightsFile | None:
    """Find or fetch the weights that fits start from. None means that the settings ask for none."""
    return pretrained.find(weights_source(recipe, settings))


def weights_source(recipe: RecipeReference, settings: SettingValues) -> WeightsSource:
    return _filled(recipe, settings).weights_source()


def load_recipe(recipe: RecipeReference, settings: SettingValues) -> "Recipe":
    loaded = _recipe_type(recipe)(_filled(recipe, settings))
    if isinstance(loaded, LinearRecipe):
        raise RecipeError(f"{recipe} is a linear recipe, and trains no network")
    return loaded


def load_linear_recipe(recipe: RecipeReference, settings: SettingValues) -> LinearRecipe:
    loaded = _recipe_type(recipe)(_filled(recipe, settings))
    assert isinstance(loaded, LinearRecipe), f"{recipe} is not a linear recipe"
    return loaded


def _filled(recipe: RecipeReference, settings: SettingValues) -> RecipeSettings:
    kind = settings_type(recipe)
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := sorted(set(settings) - set(known)):
        raise RecipeError(f"{recipe} has no setting {', '.join(unknown)}; it has {', '.join(known)}")
    try:
        return kind(**settings)
    except ValueError as error:
        raise RecipeError(str(error)) from error


def _recipe_type(recipe: RecipeReference) -> "type[Recipe | LinearRecipe]":
    if recipe in _BUILT_IN:
        return pkgutil.resolve_name(_BUILT_IN[recipe].location)
    return user_files.recipe_type(_file_of(recipe), recipe.name)


def _file_of(recipe: RecipeReference) -> Path:
    if recipe.file is None or recipe.file.suffix != ".py" or not recipe.name.isidentifier():
        known = ", ".join(BUILT_IN_RECIPES)
        raise RecipeError(f"unknown recipe {str(recipe)!r}: use {known}, or your own as my_file.py:Name")
    return recipe.file
