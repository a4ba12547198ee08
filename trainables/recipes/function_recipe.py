"""Makes a recipe of a plain function that returns a network."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from trainables.contract.recipe import Recipe, Task
from trainables.contract.request import RecipeError
from trainables.contract.settings import Settings as CommonSettings

_FROM_TASK = ("classes", "channels", "sample_shape", "pretrained_file")


def recipe_from_function(function: Callable[..., nn.Module]) -> type[Recipe]:
    """Arguments named as in `Task` are filled from it; the others are settings, and need defaults."""
    label = getattr(function, "__name__", "the function")
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError as error:
        raise RecipeError(f"{label} has an annotation that cannot be read: {error}") from error
    arguments = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    own = [argument for argument in arguments if argument.name not in _FROM_TASK]
    if missing := [argument.name for argument in own if argument.default is argument.empty]:
        raise RecipeError(
            f"{label} needs a default for {', '.join(missing)}; only {', '.join(_FROM_TASK)} are filled in for you"
        )
    fields = [_as_field(argument) for argument in own]

    class FunctionRecipe(Recipe):
        Settings = dataclasses.make_dataclass("Settings", fields, bases=(CommonSettings,), frozen=True, kw_only=True)

        def network(self, task: Task) -> nn.Module:
            names = [argument.name for argument in arguments]
            return function(**{name: getattr(task if name in _FROM_TASK else self.settings, name) for name in names})

    return FunctionRecipe


def _as_field(argument: inspect.Parameter) -> tuple[str, Any, Any]:
    if not isinstance(argument.default, bool | int | float | str | tuple | None):
        raise RecipeError(f"the default of {argument.name} must be a number, text, a boolean, a tuple or None")
    common = {field.name: field for field in dataclasses.fields(CommonSettings)}.get(argument.name)
    if common is not None:
        return argument.name, common.type, dataclasses.field(default=argument.default, metadata=common.metadata)
    inferred = Any if argument.default is None else type(argument.default)
    kind = inferred if argument.annotation is argument.empty else argument.annotation
    return argument.name, kind, dataclasses.field(default=argument.default)
