"""`table`: the manifest's columns alone, under a linear head."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from trainables.contract.linear import LinearRecipe, LinearSettings
from trainables.contract.request import RecipeError

if TYPE_CHECKING:
    from trainables.contract.recipe import Task


@dataclass(frozen=True, kw_only=True)
class TableSettings(LinearSettings):
    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("needs `columns`: the manifest's columns to learn from, as in columns: [age, sex]")

    def encoder_settings(self) -> None:
        return None

    def describe(self) -> list[str]:
        return ["The model read no image, only the variables {columns}.", *self.describe_head()]


class Table(LinearRecipe):
    Settings = TableSettings

    def encoder(self, task: "Task") -> NoReturn:
        raise RecipeError("the table recipe reads columns alone, and has no encoder")
