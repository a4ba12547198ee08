"""`ensemble`: other methods' predictions, combined. It trains nothing, so it has settings and no recipe class."""

from dataclasses import dataclass

from trainables.contract.references import RecipeReference
from trainables.contract.settings import RecipeSettings

ENSEMBLE = RecipeReference("ensemble")


def is_ensemble(recipe: RecipeReference) -> bool:
    """Whether it combines other methods, and has no fits. A user's recipe never does, so none is opened."""
    return recipe == ENSEMBLE


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(RecipeSettings):
    of: tuple[str, ...] = ()  # the names of methods of the same study

    def describe(self) -> list[str]:
        return [
            "The predictions of {of} were combined, with no further training.",
            "Each member's log-probabilities were standardised, with outlying values drawn in, and were summed with "
            "non-negative weights from a penalised logistic regression on the inner predictions of that outer fold.",
            "For any member that was tested as an average of its inner networks, their class offsets were first "
            "made equal.",
            "The ensemble's own inner predictions used weights that had been fitted without the patients in question.",
        ]
