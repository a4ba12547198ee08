"""Which of a scan's values become -1 and 1. They come from the rule and from that scan alone."""

import math

import numpy as np

from data_prep.readers.volume import Volume
from data_prep.sampling.resampling import Limits
from data_prep.sampling.samples import Look
from data_prep.settings import ROBUST, Rule

CT_WINDOW = Rule.window(-1000, 1000)
MOST_SURVEYED = 2**21
AIR = (-1100, -500)  # in Hounsfield units, with lung; only padding and artefacts lie lower
LEAST_AIR = 0.005
BELOW_WATER = -30  # fat lies lower; the values of MRI and PET do not
SOFT_TISSUE = (20, 400)  # with contrast
FAT, BESIDE_FAT = (-125, -75), (-60, -10)
MUSCLE, BESIDE_MUSCLE = (20, 100), ((0, 15), (110, 160))
LEAST_TISSUE = 0.02
WIDEST_CROP = 120  # mm along two axes: any wider CT holds air or fat
NO_TAG = (None, "OT", "SC")  # converters write these for "other" and "secondary capture"
EXTREME = 0.001  # the share of the values at either end among which padding lies


def rule_for(look: Look) -> Rule:
    """What `auto` stands for."""
    return CT_WINDOW if look == "ct" else ROBUST


def looks_like(volume: Volume) -> Look:
    """By its tag, or else by its values. What may be CT, but is not evidently in Hounsfield units, is "unclear"."""
    if volume.modality not in ("CT", *NO_TAG):
        return "other"
    values = _surveyed(volume.voxels)
    if volume.modality == "CT":
        is_normalised = max(-values[0], values[-1]) < SOFT_TISSUE[0]
        return "unclear" if is_normalised or _is_unsigned_ct(values) else "ct"
    lowest, air = values[values < AIR[0]], _count(values, AIR)
    stray = np.count_nonzero(lowest != lowest[len(lowest) // 2]) if len(lowest) else 0  # padding has one value
    is_noise = _is_noise(values)
    if air >= LEAST_AIR * (len(values) - len(lowest)) and not is_noise:
        return "ct" if stray < air / 2 or _has_peak(values, FAT, BESIDE_FAT) else "other"
    scanned = _without_padding(values, volume.voxels, volume.padding)
    if not len(scanned := scanned[scanned != 0]):
        return "other"
    is_bright = _at(scanned, 90) > SOFT_TISSUE[1]  # as bone is, and most MRI
    if not is_noise and _at(values[len(lowest) :], 1) < BELOW_WATER:
        return "ct" if not is_bright or _has_peak(values, FAT, BESIDE_FAT) else "unclear"
    if _is_unsigned_ct(values):
        return "unclear"
    if np.median(volume.voxels.shape * volume.spacing) > WIDEST_CROP or _at(scanned, 99) <= SOFT_TISSUE[0]:
        return "other"
    return "unclear" if not is_bright or _has_peak(values, MUSCLE, *BESIDE_MUSCLE) else "other"


def _count(ordered: np.ndarray, span: Limits) -> int:
    return int(np.diff(np.searchsorted(ordered, span))[0])


def _has_peak(ordered: np.ndarray, span: Limits, *beside: Limits) -> bool:
    """Whether a fair share of the values lie in the span, far more densely than in those beside it."""
    own, *others = (_count(ordered, each) / (each[1] - each[0]) for each in (span, *beside))
    return _count(ordered, span) >= LEAST_TISSUE * len(ordered) and own > 2 * max(others)


def _is_unsigned_ct(ordered: np.ndarray) -> bool:
    """As a scanner stores it, with air at 0 and water at about 1024."""
    has_negatives = _count(ordered, (AIR[0], BELOW_WATER)) >= LEAST_AIR * len(ordered)
    return not has_negatives and _has_peak(ordered, (1025, 1100), (700, 800), (1200, 1300))


def _is_noise(ordered: np.ndarray) -> bool:
    """Whether its negative values are half of a bell curve around zero, as in a subtraction or filtered MRI."""
    if len(depths := -ordered[ordered < 0][::-1]) < len(ordered) / 10:
        return False
    middle = _at(depths, 50)
    above = np.count_nonzero((ordered > 0) & (ordered <= middle)) / np.count_nonzero(depths <= middle)
    found = [above, *(_at(depths, percentile) / middle for percentile in (25, 75, 95))]
    return np.allclose(found, [1, 0.472, 1.706, 2.906], rtol=0.15)


def limits_of(rule: Rule, values: np.ndarray, padding: Limits | None = None) -> Limits:
    """For a window, percentiles or `robust`. Percentiles are the whole scan's, so what a crop holds moves neither."""
    if rule.name == "window":
        return rule.bounds
    scanned = _without_padding(_surveyed(values), values, padding)
    if rule == ROBUST:
        scanned = scanned[scanned != 0]
    low, high = (_at(scanned, percentile) for percentile in rule.bounds) if len(scanned) else (0.0, 0.0)
    if rule == ROBUST:
        low = min(low, 0)
    return (low, high) if low < high else (float(values.min()), float(values.max()))  # as for a binary shape


def scaled(values: np.ndarray, inside: np.ndarray, limits: Limits | None) -> np.ndarray:
    """From -1 to 1; with no limits, from the lowest to the highest. What lies outside the scan, or is blank, is -1."""
    pixels, seen = np.full(values.shape, -1, np.float16), values[inside]
    if len(seen):
        low, high = limits or (seen.min(), seen.max())
        if high - low > (0 if limits else 1e-6 * max(abs(low), abs(high))):
            pixels[inside] = 2 * (seen - low) / (high - low) - 1
    return pixels


def _surveyed(values: np.ndarray) -> np.ndarray:
    """Sorted. Of a large scan, an evenly spread part."""
    steps = [1] * values.ndim
    while math.prod(lengths := np.divide(values.shape, steps)) > MOST_SURVEYED:
        steps[int(np.argmax(lengths))] += 1
    return np.sort(values[tuple(slice(None, None, step) for step in steps)].astype(np.float32).ravel("K"))


def _without_padding(ordered: np.ndarray, scan: np.ndarray, declared: Limits | None) -> np.ndarray:
    """Padding is what the file declares, and any value at an end of the range that lies in a corner of the scan."""
    if declared:
        ordered = ordered[(ordered < declared[0]) | (ordered > declared[1])]
    if not len(ordered):
        return ordered
    corners = scan[np.ix_(*[(0, -1)] * scan.ndim)].astype(np.float32).ravel()
    low, high = _at(ordered, 100 * EXTREME), _at(ordered, 100 - 100 * EXTREME)
    kept = ordered[~np.isin(ordered, corners[corners <= low])]
    dimmer = kept[~np.isin(kept, corners[corners >= high])]
    # Bright padding is far above all tissue, which tells it from a bright background or a shape that reaches a corner.
    is_far = len(dimmer) > len(kept) / 10 and 0 < 2 * _at(dimmer, 99) < high and dimmer[0] < dimmer[-1]
    return dimmer if is_far else kept


def _at(ordered: np.ndarray, percentile: float) -> float:
    """Rounded towards the median, so that even among few values the most extreme one is not taken."""
    place = percentile / 100 * (len(ordered) - 1)
    return float(ordered[math.floor(place) if percentile > 50 else math.ceil(place)])
