"""Grad-CAM maps, each from the outer model that held its case out."""

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import Cohort
from orchestrator.evaluation.cases import Arm, Results, probabilities_of
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.probabilities import choose


def peak(coarse: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The pixel at the centre of the strongest cell."""
    cell = np.unravel_index(coarse.argmax(), coarse.shape)
    return tuple(int((i + 0.5) * size / cells) for i, size, cells in zip(cell, shape, coarse.shape, strict=True))


class HeatMaps:
    """One arm's maps, with the predictions that they explain and each one's row in the cohort."""

    def __init__(self, cohort: Cohort, arm: Arm, folds: list[tuple[pd.DataFrame, np.ndarray]]) -> None:
        self.cohort, self.arm = cohort, arm
        self.predictions = pd.concat([predictions for predictions, _ in folds], ignore_index=True)
        self.maps = [np.nan_to_num(coarse) for _, maps in folds for coarse in maps]
        self.rows = cohort.samples.reset_index().set_index("sample").loc[self.predictions["sample"]].iloc[:, 0].tolist()

    @classmethod
    def of_run(cls, run: SavedRun, results: Results) -> list["HeatMaps"]:
        # In an unfinished run the prepared samples may already be those of a changed study.
        if results.unfinished or run.cohort is None or not run.cohort.pixels_file.exists():
            return []
        found = [(arm, list(run.outer_arrays(arm, "gradcam"))) for arm in results.leading_arms]
        return [cls(run.cohort, arm, folds) for arm, folds in found if folds]

    def most_confident(self, count: int) -> pd.DataFrame:
        """Of each class, `count` right and `count` wrong cases, with `predicted` and its probability `p`."""
        classes = self.cohort.classes
        probabilities = probabilities_of(self.predictions, classes)
        chosen = choose(probabilities, classes.index(self.cohort.positive) if self.cohort.positive else None)
        cases = self.predictions.assign(predicted=np.array(classes)[chosen], p=probabilities.max(1))
        cases = cases.assign(wrong=cases["predicted"] != cases["label"]).sort_values(
            "p", ascending=False, kind="stable"
        )
        return pd.concat(alike.head(count) for _, alike in cases.groupby(["label", "wrong"]))
