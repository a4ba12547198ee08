"""A saved model whose files have been checked, ready to predict. Only a member that reads scans imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.manifest.naming import label_key
from orchestrator.evaluation.statistics.stacking import blend
from orchestrator.hashing import digest
from orchestrator.search.columns import cells_of
from orchestrator.storage.saved_fit import SavedFit
from orchestrator.storage.saved_model import SavedModel
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import FitResult, SettingValues
from trainables.linear import prediction as linear
from trainables.linear.cells import read_cells
from trainables.linear.head import Head


@dataclass(frozen=True)
class OpenedFit:
    saved: SavedFit
    recipe: RecipeReference
    settings: SettingValues
    weights: bytes
    encoder: WeightsFile | None


@dataclass(frozen=True)
class Predicted:
    probabilities: np.ndarray
    maps: np.ndarray | None
    mapped_by: str  # the method whose maps they are


class OpenedModel:
    def __init__(self, folder: Path, named_recipes: Sequence[str]) -> None:
        self.saved = saved = SavedModel.open(folder)
        recipes = saved.runnable_recipes(folder, named_recipes)
        self.fits = [
            OpenedFit(fit, recipe, fit.runnable_settings(place), fit.weights(place), fit.encoder(place))
            for fit, recipe, place in zip(saved.fits, recipes, saved.places(folder), strict=True)
        ]

    def cells(self, samples: pd.DataFrame, source: Path) -> list[np.ndarray | None]:
        """The text that each fit reads, checked against what it learnt."""
        cells_of(samples, self.saved.variables, source)  # so that one error names all that are missing
        found = [cells_of(samples, names, source) if (names := fit.saved.variables) else None for fit in self.fits]
        names = [f"sample {sample}" for sample in samples["sample"]]
        for fit, texts in zip(self.fits, found, strict=True):
            if texts is not None:
                linear.checked_cells(Head.from_bytes(fit.weights), fit.saved.variables, texts, names)
        return found

    def predict(self, pixels: np.ndarray | None, cells: Sequence[np.ndarray | None], *, gradcam: bool) -> Predicted:
        """An ensemble's maps are those of the heaviest member that has any."""
        terms, results = self.saved.terms, dict[int, FitResult]()
        maps, mapped_by = None, ""
        for i in sorted(range(len(self.fits)), key=lambda i: -terms[i].weight if terms else 0):
            results[i] = self._predict(self.fits[i], pixels, cells[i], gradcam=gradcam and maps is None)
            if results[i].gradcam is not None:
                maps, mapped_by = results[i].gradcam, self.fits[i].saved.method
        members = np.stack([results[i].probabilities for i in sorted(results)]).astype(float)
        return Predicted(blend(terms, members) if terms else members[0], maps, mapped_by)

    def _predict(
        self, fit: OpenedFit, pixels: np.ndarray | None, cells: np.ndarray | None, *, gradcam: bool
    ) -> FitResult:
        if fit.saved.linear:
            return linear.predict(fit.recipe, fit.settings, fit.weights, pixels, cells, fit.encoder, gradcam=gradcam)
        from trainables.inference import prediction

        assert pixels is not None
        classes = len(self.saved.classes)
        return prediction.predict(fit.recipe, fit.settings, classes, fit.weights, pixels, gradcam=gradcam)


def table_fingerprint(samples: pd.DataFrame, variables: Sequence[str], source: Path) -> str:
    """One hash of all the labelled rows, in any order. A hash of each row would let anyone look a patient up."""
    cells = read_cells(cells_of(samples, variables, source))["name"].tolist()
    return digest(sorted(zip(map(label_key, samples["label"]), cells, strict=True)))
