"""A method: a recipe and its settings, each a value or a range, checked against the recipe's own settings type."""

import dataclasses
import difflib
import itertools
import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError
from trainables.recipes import catalogue

RANGE_KINDS = ("choice", "log", "uniform", "int")
CORNERS_CHECKED = 512

Method = dict[str, Any]
Settings = dict[str, Any]


class KeyFault(ValueError):
    """A mistake at some keys below the section that is being validated."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def unknown(word: str, known: Iterable[str], what: str = "key") -> str:
    names = list(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    guess = f"did you mean '{nearest[0]}'? " if nearest else ""
    return f"unknown {what} '{word}': {guess}Valid: {', '.join(names)}"


def ranges_of(method: Method) -> dict[str, tuple[str, list[Any]]]:
    """The searched settings as (kind, values), by name, so that their order in the file decides nothing."""
    return {name: next(iter(method[name].items())) for name in sorted(method) if isinstance(method[name], dict)}


def settings_of(method: Method, searched: Settings) -> Settings:
    """Every setting of one candidate, in the recipe's own types."""
    given = {name: value for name, value in {**method, **searched}.items() if name != "recipe"}
    settings_type: type = catalogue.settings_type(RecipeReference.parse(method["recipe"]))
    adapter = _adapter(settings_type)
    try:
        settings = adapter.dump_python(adapter.validate_python(given), mode="json")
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


def corners_of(method: Method) -> list[Settings]:
    """Candidates at the ends of the ranges: each value alone, then their combinations."""
    values = {name: listed for name, (_, listed) in ranges_of(method).items()}
    first = {name: listed[0] for name, listed in values.items()}
    alone = [{**first, name: value} for name, listed in values.items() for value in listed]
    together = itertools.islice(itertools.product(*values.values()), CORNERS_CHECKED)
    return [settings_of(method, one) for one in alone + [dict(zip(values, row, strict=True)) for row in together]]


def checked_method(written: Method, folder: Path) -> Method:
    """The method with its files resolved, its values in the recipe's types and its defaults filled in."""
    if not isinstance(written.get("recipe"), str):
        raise KeyFault("needs a `recipe`: contrastive, curriculum, or my_file.py:MyRecipe")
    method = dict(written)
    file, colon, name = method["recipe"].rpartition(":")
    if colon:
        method["recipe"] = f"{_beside(folder, file)}:{name}"
    try:
        types = {
            field.name: field.type
            for field in dataclasses.fields(catalogue.settings_type(RecipeReference.parse(method["recipe"])))
        }
    except RecipeError as error:
        raise KeyFault(str(error), "recipe") from None
    for name, value in written.items():
        if name != "recipe" and name not in types:
            raise KeyFault(unknown(name, types, "setting"), name)
        if isinstance(value, dict):
            _check_range(name, value)
    if isinstance(weights := method.get("weights"), str):
        method["weights"] = str(_beside(folder, weights))
    elif isinstance(weights, dict):
        method["weights"] = {"choice": [str(_beside(folder, str(one))) for one in ranges_of(method)["weights"][1]]}

    checked = {"recipe": method["recipe"], **corners_of(method)[0]}
    first = {name: values[0] for name, (_, values) in ranges_of(method).items()}
    for name, (kind, values) in ranges_of(method).items():
        if kind != "choice" and get_origin(types[name]) is Literal:
            raise KeyFault(f"takes only {list(get_args(types[name]))}, so its range must be a `choice`", name)
        typed = values if kind == "int" else [settings_of(method, {**first, name: one})[name] for one in values]
        checked[name] = {kind: [one for index, one in enumerate(typed) if one not in typed[:index]]}
    return checked


def _check_range(name: str, written: dict[str, Any]) -> None:
    if len(written) != 1:
        raise KeyFault(f"a range has exactly one of {', '.join(RANGE_KINDS)}, as in {{log: [1e-5, 1e-2]}}", name)
    [(kind, values)] = written.items()
    if kind not in RANGE_KINDS:
        raise KeyFault(unknown(kind, RANGE_KINDS, "range"), name)
    if not isinstance(values, list) or not values:
        raise KeyFault(f"`{kind}` takes a list, found {values!r}", name)
    if kind == "choice":
        return
    numbers = (int,) if kind == "int" else (int, float)
    numeric = all(isinstance(value, numbers) and not isinstance(value, bool) for value in values)
    if len(values) != 2 or not numeric or values[0] >= values[1]:
        whole = "whole " if kind == "int" else ""
        raise KeyFault(f"`{kind}` takes two {whole}numbers, the lower first, found {values}", name)
    if kind == "log" and values[0] <= 0:
        raise KeyFault(f"a `log` range must lie above 0, found {values}", name)


def _beside(folder: Path, written: str) -> Path:
    return (folder / Path(written.replace("\\", "/")).expanduser()).resolve()


@cache
def _adapter(settings_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(settings_type)
