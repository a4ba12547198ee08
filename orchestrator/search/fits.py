"""A fit and its key, which hashes all that decides its output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from data_prep.cohort.prepared import Cohort
from orchestrator.hashing import digest, seed_from
from orchestrator.search.encodings import Encoding
from orchestrator.search.folds import Split
from orchestrator.search.linear_inputs import Inputs, LinearInputs
from orchestrator.storage.migrations import settings_in_format_1
from orchestrator.study.named_files import other_inputs
from orchestrator.study.recipe_settings import settings_of
from orchestrator.study.schema import Study
from trainables.contract.references import RecipeReference, WeightsFile, WeightsSource
from trainables.contract.request import FitRequest, Part, SettingValues
from trainables.devices.description import Precision
from trainables.recipes import catalogue

PUBLISHED = "timm:"
HEAD_LIBRARY = "scikit-learn"  # its version decides linear fits alone
PREDICTION_WORK = 0.03  # of predicting a sample, against training on it for all of a usual fit's epochs


def averaging_work(split: Split, models: int) -> float:
    """An average trains nothing, and predicts with each of its models. One that predicts nothing still loads them."""
    return PREDICTION_WORK * models * max(1, sum(map(len, split.held_out.values())))


@dataclass(frozen=True)
class Fit:
    key: str
    method: str
    fraction: float
    split: Split
    request: FitRequest
    encoding: Encoding | None = None  # whose features it waits for

    @property
    def work(self) -> float:
        """In proportion to its time, among one method's fits."""
        if self.request.parts:
            return averaging_work(self.split, len(self.request.parts))
        labelled = self.request.labelled
        return self.request.budget * len(self.split.train if labelled is None else labelled)

    def as_average_of(self, inner: Sequence["Fit"]) -> "Fit":
        """This fit's held-out rows, predicted by the models of fits with its settings on parts of its training rows."""
        requests = [fit.request for fit in inner]
        parts = [Part(one.seed, one.train, one.labels, one.lesions, one.lineage, one.labelled) for one in requests]
        key = digest(self.key, [part.lineage for part in parts])[:32]
        return replace(self, key=key, request=replace(self.request, parts=parts))

    def group(self, probabilities: np.ndarray, name: str) -> np.ndarray:
        """The part of this fit's predictions that belongs to one held-out group."""
        ends = np.cumsum([len(rows) for rows in self.split.held_out.values()])
        return dict(zip(self.split.held_out, np.split(probabilities, ends[:-1]), strict=True))[name]


@dataclass(frozen=True)
class _SplitFacts:
    seed: int
    labelled: np.ndarray | None
    labels: np.ndarray
    lesions: list[list[list[float]]]
    labels_hash: str
    training_hash: str
    held_out_hash: str


@dataclass(frozen=True)
class _Candidate:
    """What all of one candidate's fits share."""

    recipe: RecipeReference
    settings: SettingValues
    pretrained: WeightsFile | None
    files_read: list[str]  # by content
    keyed: SettingValues  # the settings as a key holds them
    inputs: Inputs | None = None  # this and the rest are a linear candidate's
    encoding: Encoding | None = None
    key: str = ""


def weights_name(source: WeightsSource) -> str:
    """What a run folder's copy of these weights is listed under."""
    return str(source.local or (f"{PUBLISHED}{source.timm_model}" if source.download else ""))


class FitMaker:
    """Makes a study's fits. Held-out labels and marks go into neither a request nor a key."""

    def __init__(
        self,
        study: Study,
        cohort: Cohort,
        precision: Precision,
        code: Mapping[str, str] | None = None,
        copies: Mapping[str, Path] | None = None,
        run: Path | None = None,
    ) -> None:
        """`code` is what is installed; format 1's keys have none. `copies` stand in for the weights that are named.

        Linear fits keep their arrays in `run`, which is by default the folder that holds the cohort's.
        """
        self._code = [{name: version for name, version in code.items() if name != HEAD_LIBRARY}] if code else []
        self._head_library = code and code.get(HEAD_LIBRARY)
        self._copies = {} if copies is None else copies
        self._linear_inputs = LinearInputs(cohort, run or cohort.folder.parent)
        self._rows_hash = cache(Inputs.hash_of)
        self._candidates: dict[tuple[str, str], _Candidate] = {}
        self._read_copy = cache(WeightsFile.read)
        self.study, self.cohort, self.precision = study, cohort, precision
        self.labels = cohort.samples["label"].map({name: i for i, name in enumerate(cohort.classes)}).to_numpy(int)
        self.positive = cohort.classes.index(cohort.positive) if cohort.positive else None
        self._proportions = cohort.preprocessing.proportions if cohort.preprocessing else ()
        self._facts = cache(self._facts_of)
        self._recipe_version = cache(catalogue.recipe_version)

    def fit(
        self,
        method: str,
        searched: SettingValues,
        budget: float,
        fraction: float,
        split: Split,
        *,
        keep: bool,
        trained_again: bool = False,
        watched: bool = False,
    ) -> Fit:
        if (name := (method, repr(searched))) not in self._candidates:
            self._candidates[name] = self._candidate(method, searched)
        candidate, facts = self._candidates[name], self._facts(split)
        # `finalize` can save only the first repeat's models at the largest fraction. Format 1 kept every one.
        weightless = bool(keep and self._code and (split.repeat or fraction < self.study.label_fractions[-1]))
        kept = "weightless" if weightless else keep
        recipe, settings, pretrained = candidate.recipe, candidate.settings, candidate.pretrained
        if candidate.inputs:
            rows = self._rows_hash(candidate.inputs, split)
            key = digest(candidate.key, split.repeat, rows, facts.labels_hash, kept)[:32]
            request = FitRequest(
                recipe=recipe,
                settings=settings,
                budget=1.0,
                precision="float32",
                seed=facts.seed,
                classes=len(self.cohort.classes),
                train=split.train,
                labels=facts.labels,
                lesions=(),
                held_out=tuple(split.held_out.values()),
                keep_model=keep,
                keep_weights=not weightless,
                pretrained=pretrained,
                arrays=candidate.inputs.arrays,
            )
            return Fit(key, method, fraction, split, request, candidate.encoding)
        lineage = digest(
            recipe.name,
            self._recipe_version(recipe),
            pretrained and pretrained.digest,
            self.precision,
            len(self.cohort.classes),
            facts.seed,
            facts.training_hash,
            *self._code,
            *self._proportions,
            *candidate.files_read,
        )[:32]
        key = digest(lineage, candidate.keyed, round(budget, 9), kept, facts.held_out_hash)[:32]
        request = FitRequest(
            recipe=recipe,
            settings=settings,
            budget=budget,
            precision=self.precision,
            seed=facts.seed,
            classes=len(self.cohort.classes),
            train=split.train,
            labels=facts.labels,
            lesions=facts.lesions,
            held_out=tuple(split.held_out.values()),
            keep_model=keep,
            pretrained=pretrained,
            lineage=lineage,
            labelled=facts.labelled,
            proportions=self._proportions,
            trained_again=trained_again,
            keep_weights=not weightless,
            watched=facts.held_out_hash if watched else "",
            trace_name=key,
        )
        return Fit(key, method, fraction, split, request)

    def _candidate(self, method: str, searched: SettingValues) -> _Candidate:
        recipe = self.study.methods[method].recipe
        settings = settings_of(self.study.methods[method], searched)
        pretrained = self._pretrained(recipe, settings)
        named = [name for name in other_inputs([dict(settings)]) if self._code and name in self._copies]
        read = [self._copies[name].parent.name for name in named]  # a copy's folder is named by its content
        # Weights count by their content, and not by where they lie.
        keyed = {**settings, "weights": None} if pretrained else settings
        keyed = keyed if self._code else settings_in_format_1(str(recipe), keyed)
        candidate = _Candidate(recipe, settings, pretrained, read, keyed)
        if not catalogue.is_linear(recipe):
            return candidate
        linear, encoding = catalogue.linear_settings(recipe, settings), None
        code = digest(recipe.name, self._recipe_version(recipe), *self._code)
        if (of_encoder := linear.encoder_settings()) is not None:
            of_encoder = {**of_encoder, "weights": None} if pretrained else {**of_encoder}
            key = digest(
                code, to_jsonable_python(of_encoder), pretrained and pretrained.digest, read, self._proportions
            )
            encoding = Encoding(key[:32], recipe, settings, pretrained)
        key = digest(code, self._head_library, keyed, len(self.cohort.classes), encoding and encoding.key)
        inputs = self._linear_inputs.of(encoding, tuple(linear.columns))
        return replace(candidate, inputs=inputs, encoding=encoding, key=key)

    def _pretrained(self, recipe: RecipeReference, settings: SettingValues) -> WeightsFile | None:
        if copy := self._copies.get(weights_name(catalogue.weights_source(recipe, settings))):
            return self._read_copy(copy)
        return catalogue.pretrained_file(recipe, settings)

    def _facts_of(self, split: Split) -> _SplitFacts:
        hashes = self.cohort.pixel_hashes
        labels, lesions = self.labels[split.train], [self.cohort.lesions[row] for row in split.train]
        # With equal steps, a fraction takes its seed and its length from the rows that all labels give.
        rows = np.union1d(split.train, split.withheld) if self.study.equal_steps else split.train
        labelled = np.isin(rows, split.train) if len(rows) > len(split.train) else None
        places = [] if labelled is None else [labelled.tolist()]
        return _SplitFacts(
            seed=seed_from(self.study.seed, split.repeat, self.cohort.samples["sample"].iloc[rows].tolist()),
            labelled=labelled,
            labels=labels,
            lesions=lesions,
            labels_hash=digest(labels.tolist()),
            training_hash=digest([hashes[row] for row in split.train], labels.tolist(), lesions, *places),
            held_out_hash=digest([[hashes[row] for row in rows] for rows in split.held_out.values()]),
        )
