"""A method's settings, checked against its recipe's own settings type. This opens a user's recipe file."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from data_prep.manifest.naming import name_sides
from data_prep.settings import Preprocessing
from orchestrator.study.faults import KeyFault, unknown
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range
from trainables.contract.linear import LinearSettings
from trainables.contract.request import RecipeError, SettingValues
from trainables.contract.settings import RecipeSettings
from trainables.recipes import catalogue

CORNERS_CHECKED = 512


def settings_of(method: Method, searched: SettingValues) -> SettingValues:
    """Every setting of one candidate, in the recipe's own types."""
    given = {**method.settings, **searched}
    settings_type: type = catalogue.settings_type(method.recipe)
    adapter = _adapter(settings_type)
    try:
        settings: SettingValues = adapter.dump_python(adapter.validate_python(given), mode="json")
    except ValidationError as error:
        fault = error.errors()[0]
        found = f", found {fault['input']!r}" if fault["loc"] else ""
        if isinstance(fault["input"], list):
            found += f". To search these values, write {{choice: {fault['input']}}}"
        raise KeyFault(fault["msg"].removeprefix("Value error, ") + found, *map(str, fault["loc"][:1])) from None
    for name, value in given.items():
        if isinstance(value, bool) and not isinstance(settings[name], bool):
            raise KeyFault(f"expected a number, found {str(value).lower()}", name)
        if isinstance(settings[name], float) and not math.isfinite(settings[name]):
            raise KeyFault(f"expected a finite number, found {value}", name)
    return settings


def corners_of(method: Method) -> list[SettingValues]:
    """Candidates at the ends of the ranges: each value alone, then their combinations."""
    values = {name: searched.values for name, searched in method.ranges.items()}
    first = {name: listed[0] for name, listed in values.items()}
    alone = [{**first, name: value} for name, listed in values.items() for value in listed]
    together = itertools.islice(itertools.product(*values.values()), CORNERS_CHECKED)
    return [settings_of(method, one) for one in alone + [dict(zip(values, row, strict=True)) for row in together]]


def checked_method(written: Method, folder: Path) -> Method:
    """The method with its files resolved, its values in the recipe's types and its defaults filled in."""
    method = _with_files_resolved(written, folder)
    try:
        settings_type = catalogue.settings_type(method.recipe)
    except RecipeError as error:
        raise KeyFault(str(error), "recipe") from None
    method = _with_default_ranges(method, settings_type)
    if issubclass(settings_type, LinearSettings) and "columns" in method.settings:
        method = Method(method.recipe, {**method.settings, "columns": _column_lists(method.settings["columns"])})
    types = {field.name: field.type for field in dataclasses.fields(settings_type)}
    for name in method.settings:
        if name not in types:
            raise KeyFault(unknown(name, types, "setting"), name)

    corners = corners_of(method)
    # A range that changes no fit would be searched, and its noise reported as a choice.
    if idle := set(method.ranges).intersection(*(catalogue.unused_settings(method.recipe, one) for one in corners)):
        method = Method(method.recipe, {name: one for name, one in method.settings.items() if name not in idle})
        corners = corners_of(method)
    settings = dict(corners[0])
    for name, value in settings.items():
        if isinstance(value, dict):
            raise KeyFault("the recipe's default is a mapping, which would read as a range: make it a list", name)
    first = {name: searched.low for name, searched in method.ranges.items()}
    for name, searched in method.ranges.items():
        if searched.kind != "choice" and get_origin(types[name]) is Literal:
            raise KeyFault(f"takes only {list(get_args(types[name]))}, so its range must be a `choice`", name)
        typed = list(searched.values)
        if searched.kind != "int":
            typed = [settings_of(method, {**first, name: one})[name] for one in typed]
        settings[name] = Range(searched.kind, tuple(one for i, one in enumerate(typed) if one not in typed[:i]))
    undecided = set(catalogue.settings_type(method.recipe).left_to_data) - set(method.settings)
    return Method(method.recipe, {name: value for name, value in settings.items() if name not in undecided})


def with_defaults_for(samples: Preprocessing, method: Method, classes: Sequence[str] = ()) -> Method:
    """A checked method, with the defaults that waited for the samples' kind."""
    given = {**method.settings, **{name: searched.low for name, searched in method.ranges.items()}}
    if name_sides(classes):
        given.setdefault("symmetries", "none")
    defaults = catalogue.settings_type(method.recipe).defaults_for(samples.shape, samples.crop is not None, given)
    return Method(method.recipe, {**defaults, **method.settings})


def _with_default_ranges(method: Method, settings_type: type[RecipeSettings]) -> Method:
    try:
        ranges = {name: Range.parse(written) for name, written in settings_type.default_ranges.items()}
    except ValueError as error:
        raise KeyFault(f"in the recipe's default_ranges: {error}", "recipe") from None
    return Method(method.recipe, {**ranges, **method.settings})


def _column_lists(written: object) -> Range | list[str]:
    """One name may stand for a list of it, and a header may look like a number."""
    if isinstance(written, Range):
        if written.kind != "choice":
            raise KeyFault("its range must be a `choice` of lists, as in {choice: [[age], [age, sex]]}", "columns")
        return Range("choice", tuple(map(_column_lists, written.values)))
    names = written if isinstance(written, list | tuple) else [] if written is None else [written]
    if odd := [name for name in names if isinstance(name, bool) or not isinstance(name, str | int | float)]:
        raise KeyFault(f"expected a column's header, found {odd[0]!r}: put it in quotes", "columns")
    return list(map(str, names))


def _with_files_resolved(method: Method, folder: Path) -> Method:
    def beside(written: object) -> Path:
        return (folder / Path(str(written).replace("\\", "/")).expanduser()).resolve()

    recipe, settings = method.recipe, dict(method.settings)
    if isinstance(weights := settings.get("weights"), str):
        settings["weights"] = str(beside(weights))
    elif isinstance(weights, Range):
        settings["weights"] = Range("choice", tuple(str(beside(one)) for one in weights.values))
    return Method(recipe.at(beside(recipe.file)) if recipe.file else recipe, settings)


@cache
def _adapter(settings_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(settings_type)
