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
    from nestfold.api import finalize as finalize
    from nestfold.api import open_run as open_run
    from nestfold.api import predict as predict
    from nestfold.api import run as run
    from nestfold.api import score as score
    from orchestrator.errors import StudyFailed as StudyFailed
    from orchestrator.study import Study as Study
    from orchestrator.study_file import build_study as build_study
    from orchestrator.study_file import load_study as load_study
    from trainables.augmentation import Augmentation as Augmentation
    from trainables.contract_check import check_recipe as check_recipe
    from trainables.patches import Patches as Patches
    from trainables.recipe import Batch as Batch
    from trainables.recipe import LinearProbe as LinearProbe
    from trainables.recipe import Network as Network
    from trainables.recipe import Recipe as Recipe
    from trainables.recipe import Stage as Stage
    from trainables.recipe import Task as Task
    from trainables.recipe import cross_entropy as cross_entropy
    from trainables.request import RecipeError as RecipeError
    from trainables.settings import Settings as Settings
    from trainables.settings import setting as setting

_HOMES = {
    "data_prep.errors": ("InputError",),
    "nestfold.api": ("Run", "check", "finalize", "open_run", "predict", "run", "score"),
    "orchestrator.errors": ("StudyFailed",),
    "orchestrator.study": ("Study",),
    "orchestrator.study_file": ("build_study", "load_study"),
    "trainables.augmentation": ("Augmentation",),
    "trainables.contract_check": ("check_recipe",),
    "trainables.patches": ("Patches",),
    "trainables.recipe": ("Batch", "LinearProbe", "Network", "Recipe", "Stage", "Task", "cross_entropy"),
    "trainables.request": ("RecipeError",),
    "trainables.settings": ("Settings", "setting"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'nestfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
