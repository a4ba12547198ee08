"""Finding the manifest's columns that predict the label with no pixels at all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEAST_AUROC = 0.65
FALSE_ALARM_RATE = 0.01  # for a cohort, over all its columns
MOST_NUMERIC_LEVELS = 10  # a column of numbers with more values than this is cut into bands
BANDS = 5
MOST_DETAILS = 30


@dataclass(frozen=True)
class LabelPredictor:
    column: str
    auroc: float  # of the class that it tells best from the rest
    counts: list[str]  # the labels under each of its values


def label_predictors(samples: pd.DataFrame) -> Iterator[LabelPredictor]:
    columns = samples.columns.difference(["sample", "patient", "label", "fold"], sort=False)
    if "label" not in samples or samples["label"].nunique() < 2:
        return
    patients = samples.get("patient", samples["sample"])
    for column in columns:
        levels = _levels(samples[column], patients)
        # A patient counts once in all, so that many images of one patient are not taken for evidence.
        weights = 1 / patients.map(patients.value_counts())
        table = weights.groupby([levels, samples["label"]]).sum().unstack(fill_value=0).to_numpy()
        if len(table) < 2:
            continue
        auroc = _best_auroc(table)
        if auroc >= LEAST_AUROC and _chance_of(table) < FALSE_ALARM_RATE / len(columns):
            counts = pd.crosstab(levels, samples["label"]).head(MOST_DETAILS)
            lines = [
                f"{level}: " + ", ".join(f"{count} {label}" for label, count in row.items() if count)
                for level, row in counts.iterrows()
            ]
            yield LabelPredictor(column, auroc, lines)


def _levels(values: pd.Series, patients: pd.Series) -> pd.Series:
    """Values that few patients share, such as ids and notes, become one level, which predicts nothing."""
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce").astype(float)
    given = values != ""
    # Whole numbers that hardly repeat are serial numbers, which often follow the order of the classes.
    serial = (numbers[given] % 1 == 0).all() and numbers.nunique() >= 0.95 * patients[given].nunique()
    if np.isfinite(numbers[given]).all() and numbers.nunique() > MOST_NUMERIC_LEVELS and not serial:
        return pd.qcut(numbers, BANDS, duplicates="drop").astype(str).where(given, "(empty)")
    shared = patients.groupby(values).transform("nunique") >= 5
    return values.where(given, "(empty)").where(shared, "(rare values)")


def _best_auroc(table: np.ndarray) -> float:
    """Of ranking the levels (rows) by each class's share in them."""
    aurocs = []
    for cases in table.T:
        order = np.argsort(cases / table.sum(axis=1))
        positives, negatives = cases[order], (table.sum(axis=1) - cases)[order]
        aurocs.append(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))
    return float(max(aurocs))


def _chance_of(table: np.ndarray) -> float:
    """Pearson's chi-squared test of independence. scipy.stats has it too, but takes a second to import."""
    from scipy.special import chdtrc

    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc((table.shape[0] - 1) * (table.shape[1] - 1), ((table - expected) ** 2 / expected).sum()))
