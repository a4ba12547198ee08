"""A method: a recipe and its settings, each a value or a range."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from orchestrator.study.faults import KeyFault
from orchestrator.study.ranges import Range
from trainables.contract.references import RecipeReference


@dataclass(frozen=True)
class Method:
    recipe: RecipeReference
    settings: Mapping[str, Range | Any]  # by name; a value's type is the recipe's to say

    @classmethod
    def parse(cls, written: object) -> Self:
        """From the form that a study file and run.json share. The recipe itself is not opened."""
        if isinstance(written, cls):
            return written
        if not isinstance(written, Mapping):
            raise KeyFault(f"expected indented `key: value` lines, found {written!r}")
        if not isinstance(written.get("recipe"), str):
            raise KeyFault("needs a `recipe`, such as table, probe, finetune, or my_file.py:MyRecipe")
        settings = {str(name): value for name, value in written.items() if name != "recipe"}
        for name, value in settings.items():
            try:
                settings[name] = Range.parse(value) if isinstance(value, Mapping) else value
            except ValueError as error:
                raise KeyFault(str(error), name) from None
        return cls(RecipeReference.parse(written["recipe"]), settings)

    def written(self) -> dict[str, Any]:
        settings = {name: one.written() if isinstance(one, Range) else one for name, one in self.settings.items()}
        return {"recipe": str(self.recipe), **settings}

    @property
    def ranges(self) -> dict[str, Range]:
        """The searched settings, sorted by name, so that their order in the file decides nothing."""
        return {name: one for name in sorted(self.settings) if isinstance(one := self.settings[name], Range)}
