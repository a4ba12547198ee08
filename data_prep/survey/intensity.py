"""The intensity rule that suits a channel."""

import math
from collections.abc import Mapping

import numpy as np

from data_prep.sampling.intensity import SOFT_TISSUE
from data_prep.survey.measures import Measures, Values

FEW = 0.1  # of the files: so few of another sort are outliers, and more make a mixed cohort
LOWEST_HU, ROUND_HU = -1000, 50


def intensity_for(measures: Measures, values: Mapping[int, Values]) -> tuple[object, str]:
    """The rule as a study file writes it, and the reason for it."""
    if not values:
        return "auto", "no file's pixels could be read"
    seen = f"{len(values)} {'scan' if measures.kind == 'volume' else 'picture'}s"
    ct = {row for row, own in values.items() if own.look == "ct"}
    other = {row for row, own in values.items() if own.look == "other"}
    if len(ct) > FEW * len(values) and len(other) > FEW * len(values):
        return "auto", f"{len(ct)} of {seen} look like CT and {len(other)} do not, so each is scaled as its kind"
    if len(ct) > FEW * len(values):
        for row in other:
            measures.note(row, "its values do not look like Hounsfield units, as the others' do")
        for row in values.keys() - ct - other:
            measures.note(row, "its values may not be Hounsfield units, which the window takes them for")
        low, high = _range_of([values[row] for row in values.keys() - other], 0.5)  # not up to the odd rib
        low, high = max(LOWEST_HU, ROUND_HU * math.floor(low / ROUND_HU)), ROUND_HU * math.ceil(high / ROUND_HU)
        window = [low, max(high, low + ROUND_HU, SOFT_TISSUE[1])]  # a small bright lesion moves no percentile
        return {"window": window}, f"CT: one window in HU for all, which holds most values of {seen}"
    for row in ct:
        measures.note(row, "it looks like CT, and the others do not")
    if measures.kind == "image":
        return _for_pictures(list(values.values()), seen)
    if all(own.is_binary for own in values.values()):
        return "robust", f"{seen} hold two values each, which become -1 and 1"
    reason = "so each is scaled from 0 to its own 99.5th percentile. For CT or PET, set a window"
    return "robust", f"no evident CT among {seen}, {reason}"


def _for_pictures(values: list[Values], seen: str) -> tuple[object, str]:
    low, high = (float(f"{limit:.3g}") for limit in _range_of(values, 1 - FEW))
    if any(own.has_own_window for own in values) or low >= high:
        return "auto", "as a viewer shows them"
    return {"window": [low, high]}, f"more than 8 bits: one window for all, which holds most values of {seen}"


def _range_of(values: list[Values], upper: float) -> tuple[float, float]:
    """Up to this quantile of the files' upper limits, so that metal or a caption in a few does not widen it."""
    lows, highs = np.transpose([own.limits for own in values])
    return float(np.quantile(lows, FEW)), float(np.quantile(highs, upper))
