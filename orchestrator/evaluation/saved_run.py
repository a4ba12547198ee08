"""A run folder's files, read into what a report is made from."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import INDEX_FILE, Cohort
from data_prep.errors import InputError
from orchestrator.evaluation.cases import CASE_COLUMNS, Arm, Cases, Results, probabilities_of
from orchestrator.evaluation.decision import apply_decision, fit_decision
from orchestrator.evaluation.metrics import score
from orchestrator.evaluation.readers import read_answers
from orchestrator.storage.run_folder import RunFolder
from orchestrator.study.report_settings import ReportSettings

INNER_CHOICE = "method chosen on inner folds"
TEXT = ("method", "sample", "patient", "label", "part", "inner", "stage", "settings", "key", "status", "source")
ARM = ["method", "fraction"]
SEARCH = [*ARM, "repeat", "outer"]
LAYOUTS = {
    "folds": [*CASE_COLUMNS, "min_fraction"],
    "predictions": [*ARM, *CASE_COLUMNS],
    "inner_predictions": [*ARM, *CASE_COLUMNS, "inner"],
    "search": [*SEARCH, "candidate", "budget", "score", "chosen", "settings"],
    "outer_fits": [*SEARCH, "status", "key"],
    "fits": ["status"],
    "curves": [*SEARCH, "stage", "epoch", "loss"],
}


class SavedRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = RunFolder(folder).state()
        self.study: dict[str, Any] = self.state["study"]
        self.settings = ReportSettings.model_validate(self.study["report"], context={"folder": folder})
        self._tables: dict[str, pd.DataFrame] = {}

    @property
    def input_files(self) -> list[Path]:
        """All that decides the report. Fit records are named by a hash of their inputs, which outer_fits.csv lists."""
        tables = [self.folder / f"{name}.csv" for name in LAYOUTS]
        readers = [self.settings.readers] if self.settings.readers else []
        return [self.folder / "run.json", self.folder / "prepared" / INDEX_FILE, *tables, *readers]

    @cached_property
    def cohort(self) -> Cohort | None:
        """None in a folder that was passed on without its patients' pixels."""
        prepared = self.folder / "prepared"
        return Cohort.open(prepared) if (prepared / INDEX_FILE).exists() else None

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = self._read(name)
        return self._tables[name]

    def _read(self, name: str) -> pd.DataFrame:
        file, columns = self.folder / f"{name}.csv", LAYOUTS[name]
        if name.endswith("predictions"):
            columns = [*columns, *(f"p_{label}" for label in self.state["classes"])]
        if not file.exists() and name != "folds":
            return pd.DataFrame(columns=columns)
        try:
            exact = {"fraction": float, "min_fraction": float}  # these are compared with the study's own numbers
            text = dict.fromkeys(TEXT, str)
            table = pd.read_csv(file, dtype=text, converters=exact, keep_default_na=False, na_values=[""])
        except (OSError, ValueError) as error:
            raise InputError(f"{file} cannot be read ({error}). `nestfold run` writes it again.") from None
        table = table if "repeat" in table else table.assign(repeat=0)
        if missing := [column for column in columns if column not in table]:
            raise InputError(f"{file} lacks the columns {missing}. `nestfold run` writes it again.")
        return table

    def rows_of(self, name: str, method: str, fraction: float) -> pd.DataFrame:
        table = self.table(name)
        return table[(table["method"] == method) & (table["fraction"] == fraction)]

    def outer_arrays(self, arm: Arm, name: str) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """For each outer fit of the first repeat whose record has this array: its predictions, and the array."""
        predictions = self.rows_of("predictions", arm.method, arm.fraction)
        for fit in self.rows_of("outer_fits", arm.method, arm.fraction).sort_values("outer").itertuples():
            file = self.folder / "fits" / f"{fit.key}.npz"
            if fit.repeat == 0 and file.exists():
                with np.load(file) as record:
                    if name in record:
                        own = (predictions["repeat"] == 0) & (predictions["outer"] == fit.outer)
                        yield predictions[own], record[name]

    @cached_property
    def cases(self) -> Cases:
        held_out = self.table("folds").dropna(subset="outer").astype({"outer": int})
        return Cases.in_order(held_out, self.state["classes"], self.state["positive"])

    @cached_property
    def inner_scores(self) -> dict[tuple[Any, ...], float]:
        """By (method, fraction, repeat, outer): the chosen settings' mean score over the inner folds."""
        inner, metric = self.table("inner_predictions"), self.study["search"]["metric"]
        labels, probabilities = self._labelled(inner)
        scores: dict[tuple[Any, ...], list[float]] = {}
        for (*search, _), rows in inner.groupby([*SEARCH, "inner"]).indices.items():
            value = score(metric, labels[rows], probabilities[rows], self.cases.positive)
            scores.setdefault(tuple(search), []).append(value)
        return {search: pd.Series(values).mean() for search, values in scores.items()}

    def results(self) -> Results:
        study, cases = self.study, self.cases
        arms = [self._arm(name, share) for name in study["methods"] for share in sorted(study["label_fractions"])]
        samples = (
            self.cohort.samples if self.cohort else self.table("folds").drop_duplicates("sample")[CASE_COLUMNS[2:]]
        )
        outer_folds = cases.rows["outer"].nunique()
        results = Results(
            cases,
            arms,
            baseline=study["baseline"] or arms[0].method,
            samples=samples.set_index("sample"),
            settings=self.settings if self.cohort else self.settings.model_copy(update={"subgroups": []}),
            metric=study["search"]["metric"],
            seed=study["seed"],
            test_to_train=1 / (outer_folds - 1) if outer_folds > 1 else None,
            unfinished=self._what_is_missing(arms),
            answers=self.settings.readers and read_answers(self.settings.readers, samples, cases.classes),
        )
        return replace(results, inner_choice=list(self._inner_choice(results)))

    def _labelled(self, predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        classes = self.cases.classes
        return pd.Index(classes).get_indexer(predictions["label"]), probabilities_of(predictions, classes)

    def _arm(self, method: str, fraction: float) -> Arm:
        cases, predictions = self.cases, self.rows_of("predictions", method, fraction)
        if predictions.duplicated(CASE_COLUMNS).any():
            raise InputError(f"{self.folder / 'predictions.csv'} repeats rows. `nestfold run` writes it again.")
        raw = Arm(method, fraction, cases.align(predictions))
        inner = dict(list(self.rows_of("inner_predictions", method, fraction).groupby(["repeat", "outer"])))
        if not raw.complete or inner.keys() != cases.folds.keys():
            return raw
        calibrated, chosen, thresholds = raw.probabilities.copy(), raw.chosen.copy(), []
        for fold, rows in cases.folds.items():
            if not set(inner[fold]["patient"].tolist()).isdisjoint(cases.rows["patient"].iloc[rows].tolist()):
                raise InputError(
                    f"{self.folder / 'inner_predictions.csv'} holds test patients of outer fold {fold[1]}, so it does "
                    "not belong with folds.csv. `nestfold run` writes both again."
                )
            decision = fit_decision(*self._labelled(inner[fold]), cases.positive)
            calibrated[rows], chosen[rows] = apply_decision(decision, raw.probabilities[rows], cases.positive)
            thresholds += [] if cases.positive is None else [decision["threshold"]]
        return replace(raw, decided=Arm(method, fraction, calibrated, chosen, thresholds=tuple(thresholds)))

    def _inner_choice(self, results: Results) -> Iterator[Arm]:
        """In each outer fold, the predictions of the method with the best inner score."""
        if len(results.methods) < 2 or INNER_CHOICE in results.methods:
            return
        for fraction in results.fractions:
            rivals = [arm for arm in results.arms if arm.fraction == fraction]
            scores = np.array(
                [
                    [self.inner_scores.get((arm.method, fraction, *fold), np.nan) for arm in rivals]
                    for fold in self.cases.folds
                ]
            )
            if all(arm.complete for arm in rivals) and not np.isnan(scores).any():
                winners = zip(scores.argmax(1), self.cases.folds.values(), strict=True)
                yield Arm(INNER_CHOICE, fraction, np.vstack([rivals[i].probabilities[rows] for i, rows in winners]))

    def _what_is_missing(self, arms: list[Arm]) -> str | None:
        folds = self.cases.folds.values()
        finished = [np.isfinite(arm.probabilities[rows]).all() for arm in arms for rows in folds]
        if self.state["complete"] and all(finished):
            return None
        broken = self.table("outer_fits")["status"].isin(["failed", "diverged"]).sum()
        lost = f", and {broken} failed or diverged" if broken else ""
        return f"{sum(finished)} of {len(finished)} outer fits have predictions{lost}"

    def candidates(self, method: str, fraction: float) -> pd.DataFrame:
        """An arm's rows of search.csv, with `settings` as dicts."""
        rows = self.rows_of("search", method, fraction)
        chosen = rows["chosen"].astype(str).str.lower() == "true"
        return rows.assign(settings=[json.loads(text) for text in rows["settings"]], chosen=chosen)
