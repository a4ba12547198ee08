"""How fast this machine does each method's work, from timed steps on samples of the study's shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from data_prep.errors import InputError
from orchestrator.search.halving import SearchPlan
from orchestrator.study.methods import Method
from orchestrator.study.recipe_settings import settings_of
from orchestrator.study.schema import Study
from trainables.contract.references import WeightsFile
from trainables.contract.request import FitRequest, SettingValues
from trainables.devices.description import Hardware, Precision
from trainables.recipes import catalogue

CANDIDATES_TIMED = 6


@dataclass(frozen=True)
class NetworkPace:
    """Seconds, as the mean over its candidates."""

    building: float
    training: float  # on one row, for all the epochs
    predicting: float  # one row
    weight_bytes: float
    peak_gpu_bytes: int


@dataclass(frozen=True)
class EncoderPace:
    settings: SettingValues
    building: float
    encoding: float  # one sample
    features: int
    sample_bytes: int


@dataclass(frozen=True)
class LinearPace:
    fitting: float
    encoders: list[EncoderPace]
    peak_gpu_bytes: int


Pace = NetworkPace | LinearPace


@dataclass(frozen=True)
class Stopwatch:
    hardware: Hardware
    cards: int
    precision: Precision
    warnings: list[str]  # of steps that a GPU cannot repeat exactly
    pixels: np.ndarray
    classes: int
    downloads: bool  # else random weights stand in for published ones

    def pace(self, method: Method, search: SearchPlan) -> Pace:
        from trainables.devices import hardware

        hardware.peak_gpu_bytes()  # starts the count afresh
        try:
            return (self._linear if catalogue.is_linear(method.recipe) else self._network)(method, search)
        except RuntimeError as error:
            if not hardware.is_out_of_gpu_memory(error):
                raise
            raise InputError(
                f"A fit of {search.method} runs out of GPU memory with the whole card. Lower its batch_size or the "
                "samples' size, or use a larger card. `nvidia-smi` shows whether another program holds memory. "
                f"PyTorch said: {error}"
            ) from error

    def _network(self, method: Method, search: SearchPlan) -> NetworkPace:
        from trainables.devices import hardware
        from trainables.training.timing import time_fit

        split = search.inner[0][0] if search.averaged else search.refit
        rows, times = np.resize(split.train, search.epoch_size(split)), []
        for candidate in varied(search.shared):
            settings = settings_of(method, candidate)
            request = FitRequest(
                recipe=method.recipe,
                settings=settings,
                budget=1.0,
                precision=self.precision,
                seed=0,
                classes=self.classes,
                train=rows,
                labels=np.arange(len(rows)) % self.classes,
                lesions=[],
                held_out=(),
                pretrained=self._weights(method, settings),
            )
            times.append(time_fit(request, self.pixels))
        building, training, predicting, weight_bytes = np.mean(times, axis=0).tolist()
        return NetworkPace(building, training / len(rows), predicting, weight_bytes, hardware.peak_gpu_bytes())

    def _linear(self, method: Method, search: SearchPlan) -> LinearPace:
        from trainables.devices import hardware
        from trainables.training.timing import time_encoder, time_linear_fit

        candidates = [settings_of(method, one) for one in search.shared]
        typed = [catalogue.linear_settings(method.recipe, one) for one in candidates]
        distinct = {
            repr(own): one
            for one, it in zip(candidates, typed, strict=True)
            if (own := it.encoder_settings()) is not None
        }
        encoders = [
            EncoderPace(one, *time_encoder(method.recipe, one, self._weights(method, one), self.pixels))
            for one in distinct.values()
        ]
        inputs = max((one.features for one in encoders), default=0) + max(len(one.columns) for one in typed)
        strengths = list(dict.fromkeys(one.strength for one in typed))[:CANDIDATES_TIMED]
        rows = len((search.inner[0][0] if search.inner else search.refit).train)
        return LinearPace(time_linear_fit(rows, inputs, self.classes, strengths), encoders, hardware.peak_gpu_bytes())

    def _weights(self, method: Method, settings: SettingValues) -> WeightsFile | None:
        return catalogue.pretrained_file(method.recipe, settings) if self.downloads else None


@contextmanager
def stopwatch(study: Study, pixels: np.ndarray, classes: int, *, downloads: bool) -> Iterator[Stopwatch]:
    """In a worker's set-up, and with the whole card, to learn what share of it a fit needs."""
    from trainables.devices import hardware

    resources = study.resources
    with (
        hardware.borrowed(resources.cpus_per_fit, resources.gpus_per_fit and 1.0),
        hardware.determinism_warnings() as warnings,
    ):
        here = hardware.describe()
        precision = here.precision if study.precision == "auto" else study.precision
        yield Stopwatch(
            here, hardware.cards() if here.gpu_bytes else 0, precision, warnings, pixels, classes, downloads
        )


def varied(candidates: list[SettingValues]) -> list[SettingValues]:
    """A few that cover the most values of the settings. Real numbers, such as a rate, hardly change a step's time."""
    unseen = [{(name, str(value)) for name, value in one.items() if type(value) is not float} for one in candidates]
    chosen: list[SettingValues] = []
    while not chosen or (any(unseen) and len(chosen) < CANDIDATES_TIMED):
        best = max(unseen, key=len)
        chosen.append(candidates[unseen.index(best)])
        unseen = [values - best for values in unseen]
    return chosen
