"""The time of a study that is not written yet, from noise of the samples' shape and a few real scans."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from data_prep.cohort.pipeline import Pipeline
from data_prep.cohort.prepare import MOST_DEFAULT_WORKERS
from data_prep.errors import InputError
from data_prep.manifest.parts import PARTS
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from data_prep.memory_budget import MemoryBudget
from data_prep.settings import DataSettings, Kind
from orchestrator.execution.start import offered_cpus
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import SearchPlan, plan_search
from orchestrator.sizing.costs import cost_of, wall_seconds
from orchestrator.sizing.paces import NetworkPace, Pace, Stopwatch, stopwatch
from orchestrator.study.first_methods import Design
from orchestrator.study.methods import Method
from orchestrator.study.reading import build_study
from orchestrator.study.recipe_settings import corners_of, with_defaults_for
from orchestrator.study.schema import Study
from trainables.recipes import catalogue

ENOUGH_SECONDS = 1.0
SAMPLE_SECONDS = 0.01  # of the audit, the page of samples and the report, which use one core
CLASSES = 2
FEWEST_ROWS = 40


@dataclass(frozen=True)
class Outline:
    """What is known of a cohort before its study is written."""

    data: DataSettings
    kind: Kind
    samples: int
    own_folds: list[str] | None  # of each sample
    examples: list[dict[str, str]]  # a few rows of the manifest, with whole paths
    sided: bool  # a class names a side


@dataclass
class Rehearsal:
    outline: Outline
    folds: FoldPlan
    watch: Stopwatch
    cores: int
    preparing: float
    _paces: dict[str, tuple[Pace, int, int]] = field(default_factory=dict)

    @property
    def machine(self) -> str:
        cards = self.watch.cards
        return f"{cards} x {self.watch.hardware.device}" if cards else f"{self.cores} core{'s' * (self.cores > 1)}"

    def seconds(self, design: Design) -> float:
        """Of `run`, from a cold cache. A card is counted as one worker, since fits that share one may not overlap."""
        study, costs = _study(self.outline, design), []
        for name, method in study.fitted_methods.items():
            searches = [plan_search(study, self.folds, name, 1.0, outer) for outer in self.folds.outer_folds]
            cost = cost_of(searches, design.repeats, self._pace(method, searches[0]), lambda _: self.outline.samples)
            costs.append((cost, min(self.cores, self.watch.cards or self.cores)))
        return self.preparing + wall_seconds(costs)

    def published_models(self, design: Design) -> list[str]:
        methods = _study(self.outline, design).fitted_methods.values()
        sources = [catalogue.weights_source(one.recipe, settings) for one in methods for settings in corners_of(one)]
        return list(dict.fromkeys(one.timm_model for one in sources if one.download and one.timm_model))

    def _pace(self, method: Method, search: SearchPlan) -> Pace:
        """Each network is timed once, as its time grows in step with its epochs and its `ensemble`."""
        settings = method.written()
        epochs, networks = settings.pop("epochs", 1), settings.pop("ensemble", 1)
        key = repr({name: one for name, one in settings.items() if name not in ("lr", "weight_decay")})
        if key not in self._paces:
            self._paces[key] = self.watch.pace(method, search), epochs, networks
        pace, timed_epochs, timed_networks = self._paces[key]
        if not isinstance(pace, NetworkPace):
            return pace
        more = networks / timed_networks
        training = pace.training * more * epochs / timed_epochs
        return replace(pace, building=more * pace.building, training=training, predicting=more * pace.predicting)


@contextmanager
def rehearsal(outline: Outline, least: Design) -> Iterator[Rehearsal]:
    study, cores = _study(outline, least), offered_cpus(1)
    folds = FoldPlan(_stand_in_samples(outline, bool(study.folds.split)), study, 0)
    preparing = _sampling_seconds(outline) / min(cores, MOST_DEFAULT_WORKERS) + SAMPLE_SECONDS * outline.samples
    with stopwatch(study, _stand_in_pixels(outline, len(folds.fold)), CLASSES, downloads=False) as watch:
        yield Rehearsal(outline, folds, watch, cores, preparing)


def _study(outline: Outline, design: Design) -> Study:
    study = build_study({"data": outline.data, **design.sections()})
    samples = outline.data.preprocessing(outline.kind)
    methods = {name: with_defaults_for(samples, method) for name, method in study.methods.items()}
    return study.model_copy(update={"methods": methods})


def _stand_in_samples(outline: Outline, single_split: bool) -> pd.DataFrame:
    """As many as the cohort's, with each class in each fold."""
    if outline.own_folds is None:
        table = pd.DataFrame(index=range(max(outline.samples, FEWEST_ROWS)))
    else:
        spare = sorted(PARTS if single_split else set(outline.own_folds)) * 2 * CLASSES
        table = pd.DataFrame({"fold": sorted([*outline.own_folds, *spare])})
    ids = table.index.astype(str)
    return table.assign(sample=ids, patient=ids, label=(table.index % CLASSES).astype(str))


def _stand_in_pixels(outline: Outline, rows: int) -> np.ndarray:
    """Each sample is the one before, moved along by one value, so that a cohort of any size takes no memory."""
    files = len(outline.data.channels) or 1
    shape = (files * (3 if outline.kind == "image" else 1), *outline.data.preprocessing(outline.kind).shape)
    noise = np.random.default_rng(0).random(math.prod(shape) + rows - 1, np.float32)
    values = (255 * noise).astype(np.uint8) if outline.kind == "image" else (2 * noise - 1).astype(np.float16)
    return np.lib.stride_tricks.sliding_window_view(values, math.prod(shape)).reshape(rows, *shape)


def _sampling_seconds(outline: Outline) -> float:
    """Of all scans, on one core. A row that must be mended first is passed over: `check` names its faults."""
    sampler, memory, times = Pipeline(outline.kind, outline.data).sampler, MemoryBudget(), list[float]()
    with TemporaryDirectory() as scratch, threadpool_limits(1):
        alone = outline.data.model_copy(update={"manifest": Path(scratch, "row.csv")})
        for row in outline.examples:
            write_table(alone.manifest, [row])
            with suppress(InputError), memory.for_one_scan() as reserve:
                source, start = read_manifest(alone, for_prediction=True).sources[0], time.thread_time()
                sampler(source, reserve)
                times.append(time.thread_time() - start)
            if sum(times[1:]) > ENOUGH_SECONDS:
                break
    return outline.samples * float(np.mean(times[1:] or times or [0]))  # the first also imports
