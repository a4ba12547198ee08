"""Honest, fast model selection for medical imaging.

Names load on first use, so that `import nestfold` and `nestfold --help` need neither torch nor Ray.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nestfold import _siblings

_siblings.claim()

if TYPE_CHECKING:
    from data_prep.errors import InputError as InputError
    from nestfold.api import Run as Run
    from nestfold.api import check as check
    from nestfold.api import compare as compare
    from nestfold.api import finalize as finalize
    from nestfold.api import load_model as load_model
    from nestfold.api import open_run as open_run
    from nestfold.api import predict as predict
    from nestfold.api import run as run
    from nestfold.api import score as score
    from orchestrator.errors import StudyFailed as StudyFailed
    from orchestrator.study.reading import build_study as build_study
    from orchestrator.study.reading import load_study as load_study
    from orchestrator.study.schema import Study as Study
    from trainables.contract.augmentation import Augmentation as Augmentation
    from trainables.contract.linear import Encoded as Encoded
    from trainables.contract.linear import LinearRecipe as LinearRecipe
    from trainables.contract.linear import LinearSettings as LinearSettings
    from trainables.contract.patches import Patches as Patches
    from trainables.contract.recipe import Batch as Batch
    from trainables.contract.recipe import LinearProbe as LinearProbe
    from trainables.contract.recipe import Network as Network
    from trainables.contract.recipe import Recipe as Recipe
    from trainables.contract.recipe import Stage as Stage
    from trainables.contract.recipe import Task as Task
    from trainables.contract.recipe import cross_entropy as cross_entropy
    from trainables.contract.request import RecipeError as RecipeError
    from trainables.contract.settings import Settings as Settings
    from trainables.contract.settings import TimmSettings as TimmSettings
    from trainables.contract.settings import setting as setting
    from trainables.networks.timm_encoder import TimmEncoder as TimmEncoder
    from trainables.training.contract_check import check_recipe as check_recipe

_HOMES = {
    "data_prep.errors": ("InputError",),
    "nestfold.api": ("Run", "check", "compare", "finalize", "load_model", "open_run", "predict", "run", "score"),
    "orchestrator.errors": ("StudyFailed",),
    "orchestrator.study.schema": ("Study",),
    "orchestrator.study.reading": ("build_study", "load_study"),
    "trainables.contract.augmentation": ("Augmentation",),
    "trainables.training.contract_check": ("check_recipe",),
    "trainables.contract.linear": ("Encoded", "LinearRecipe", "LinearSettings"),
    "trainables.contract.patches": ("Patches",),
    "trainables.contract.recipe": ("Batch", "LinearProbe", "Network", "Recipe", "Stage", "Task", "cross_entropy"),
    "trainables.contract.request": ("RecipeError",),
    "trainables.contract.settings": ("Settings", "TimmSettings", "setting"),
    "trainables.networks.timm_encoder": ("TimmEncoder",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'nestfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
