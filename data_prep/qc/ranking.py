"""Which samples a person should look at first, and why."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.qc.outliers import dimensions, has_unusual_lengths, is_unusual
from data_prep.sampling.samples import SampleFacts

RARE = 0.25
LEAST_DIFFERENCE = 0.08  # of the range from black to white, or of a match
VALUES_READ = 4096  # of each channel


@dataclass(frozen=True)
class CheckedSample:
    id: str
    facts: SampleFacts | None  # None where the file could not be read
    fault: str | None
    pixels: Callable[[], np.ndarray]
    lesion: Callable[[], np.ndarray]  # only for a sample whose facts have lesions
    mirrored: bool


def oddities(samples: Sequence[CheckedSample], channels: Sequence[str]) -> dict[str, list[str]]:
    """By sample id. No label is used."""
    found = defaultdict(list)
    if facts := {sample.id: sample.facts for sample in samples if sample.facts}:
        pixels = {sample.id: sample.pixels for sample in samples if sample.facts}
        for name, oddity in (*_of_pixels(pixels, channels), *_of_files(facts), *_of_registration(facts)):
            found[name].append(oddity)
    return dict(found)


def worth_a_look(samples: Sequence[CheckedSample], odd: dict[str, list[str]], most: int) -> list[CheckedSample]:
    """Failures, then outliers, then the rest from the worst registered; of too many, the worst and an even spread."""

    def rank(sample: CheckedSample) -> tuple[bool, int, float]:
        quality = sample.facts.quality if sample.facts else None
        return not sample.fault, -len(odd.get(sample.id, ())), quality.match * quality.coverage if quality else 0

    ranked = sorted(samples, key=rank)
    if len(ranked) <= most:
        return ranked
    first = np.clip(sum(bool(sample.fault) or sample.id in odd for sample in ranked), most // 4, 3 * most // 4)
    return ranked[:first] + [ranked[i] for i in np.linspace(first, len(ranked) - 1, most - first).astype(int)]


def _of_pixels(samples: dict[str, Callable[[], np.ndarray]], channels: Sequence[str]) -> Iterator[tuple[str, str]]:
    measures = np.array([_brightness_and_contrast(pixels(), len(channels) or 1) for pixels in samples.values()])
    names, is_above = list(samples), measures > np.median(measures, axis=0)
    words = (("darker", "brighter"), ("flatter", "harsher"))
    for row, measure, channel in np.argwhere(is_unusual(measures, LEAST_DIFFERENCE)):
        where = f" in {channels[channel]}" if channels else ""
        yield names[row], f"much {words[measure][int(is_above[row, measure, channel])]} than most{where}"


def _brightness_and_contrast(pixels: np.ndarray, files: int) -> np.ndarray:
    values = pixels.reshape(files, -1)
    values = values[:, :: values.shape[1] // VALUES_READ | 1].astype(np.float32)
    return np.array([values.mean(axis=1), values.std(axis=1)]) / (255 if pixels.dtype == np.uint8 else 2)


def _of_files(samples: dict[str, SampleFacts]) -> Iterator[tuple[str, str]]:
    if spacings := {name: facts.source_spacing for name, facts in samples.items() if facts.source_spacing}:
        lengths = np.array(list(spacings.values()))
        usual = dimensions(np.median(lengths, axis=0))
        for name, odd in zip(spacings, has_unusual_lengths(lengths), strict=True):
            if odd:
                yield name, f"its file's spacing is {dimensions(spacings[name])} mm, and the median is {usual}"
    is_ct = {name: "ct" in facts.looks for name, facts in samples.items()}
    yield from _minority(is_ct, "it is scaled as CT, and most are not", "most are scaled as CT, and it is not")


def _of_registration(samples: dict[str, SampleFacts]) -> Iterator[tuple[str, str]]:
    if not (qualities := {name: facts.quality for name, facts in samples.items() if facts.quality}):
        return
    measures = np.array([(quality.match, quality.coverage) for quality in qualities.values()])
    is_low = is_unusual(measures, LEAST_DIFFERENCE) & (measures < np.median(measures, axis=0))
    names, words = list(qualities), ("it matches the template less than most", "less of it was scanned than of most")
    yield from ((names[row], words[measure]) for row, measure in np.argwhere(is_low))
    remapped = {name: quality.other_contrast for name, quality in qualities.items()}
    yield from _minority(remapped, *["its contrast differs from most scans'"] * 2)


def _minority(answers: dict[str, bool], if_true: str, if_false: str) -> Iterator[tuple[str, str]]:
    for answer, words in ((True, if_true), (False, if_false)):
        if len(names := [name for name in answers if answers[name] == answer]) <= RARE * len(answers):
            yield from ((name, words) for name in names)
