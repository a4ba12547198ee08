"""Where a volume's slices lie, from their own positions alone. What is not one whole stack is refused."""

from dataclasses import dataclass

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.dicom.files import frame_count
from data_prep.readers.dicom.frames import Frame
from data_prep.readers.volume import LPS_TO_RAS, UnevenSlices

SAME = 1e-3  # for directions, and for lengths in mm
ROUNDING = 0.05  # of a step: slices that lie this near an even grid are taken to lie on it
MOST_DRIFT = 0.5  # of a pixel, from the line through the first and last slices
WIDER = 1.4  # steps that differ by less cannot hide a slice


@dataclass(frozen=True)
class Stack:
    frames: list[Frame]  # in the order of the volume's last axis
    affine: np.ndarray
    uneven: UnevenSlices | None = None
    uncertain_sides: str | None = None


def stack_of(frames: list[Frame]) -> Stack:
    in_plane, places = _in_plane(frames), [frame.position for frame in frames]
    if unplaced := [frame for frame, place in zip(frames, places, strict=True) if place is None]:
        step = unplaced[0].fact("PixelMeasuresSequence", "SpacingBetweenSlices")
        if step and len(unplaced) == len(frames) == frame_count(frames[0].dataset):
            return _as_stored(frames, in_plane, float(step))
    if without := unplaced or [frame for frame in frames if frame.directions is None]:
        raise InputError(f"{without[0].name} gives no position or orientation, so the slices cannot be stacked")
    normal = np.cross(*in_plane) / np.linalg.norm(np.cross(*in_plane))
    order = np.argsort(np.array(places) @ normal, kind="stable")
    frames, positions = [frames[index] for index in order], np.array(places)[order]
    heights = (positions - positions[0]) @ normal
    _check_steps(frames, np.diff(heights))

    # From the positions and not the normal, so that a tilted gantry becomes a shear.
    step = (positions[-1] - positions[0]) / (len(frames) - 1)
    on_grid = heights / heights[-1] * (len(frames) - 1)
    drift = np.linalg.norm(positions - positions[0] - np.outer(on_grid, step), axis=1)
    if drift.max() > MOST_DRIFT * np.linalg.norm(in_plane, axis=1).min():
        raise InputError(
            f"{frames[drift.argmax()].name} lies {drift.max():.3g} mm to the side of the other slices, "
            "so they are not one stack; save the one stack to use"
        )
    is_even = np.abs(on_grid - np.arange(len(frames))).max() <= ROUNDING
    return Stack(frames, _affine(*in_plane, step, positions[0]), None if is_even else UnevenSlices(2, on_grid))


def _affine(*columns: np.ndarray) -> np.ndarray:
    return LPS_TO_RAS @ np.vstack([np.transpose(columns), [0, 0, 0, 1]])


def _as_stored(frames: list[Frame], in_plane: np.ndarray, step: float) -> Stack:
    """One file that says how far apart its frames are, but not which way they run."""
    if frames[0].directions is None:
        affine = np.diag([*np.linalg.norm(in_plane, axis=1), abs(step), 1])
    else:
        normal = np.cross(*frames[0].directions)
        affine = _affine(*in_plane, step * normal, np.zeros(3))
    return Stack(frames, affine, uncertain_sides="its frames give no positions")


def _in_plane(frames: list[Frame]) -> np.ndarray:
    """The steps in mm along a row and down a column, which all frames must share."""
    found: list[np.ndarray] = []
    for frame in frames:
        spacing, directions = frame.spacing, frame.directions
        if spacing is None or spacing.min() <= 0:
            raise InputError(f"{frame.name} gives no pixel spacing, so its size in mm is unknown")
        directions = np.eye(3)[:2] if directions is None else directions
        if np.abs(directions @ directions.T - np.eye(2)).max() > 0.02:
            raise InputError(f"the orientation of {frame.name}, {directions.ravel().tolist()}, describes no plane")
        found.append(directions / np.linalg.norm(directions, axis=1, keepdims=True) * spacing[::-1, None])
        if np.abs(found[-1] - found[0]).max() > SAME * max(1, spacing.max()):
            raise InputError(
                f"{frames[0].name} and {frame.name} differ in pixel spacing or orientation; "
                "remove the localisers, or save the one stack to use"
            )
    return found[0]


def _check_steps(frames: list[Frame], steps: np.ndarray) -> None:
    if steps.min() < SAME:
        at = int(steps.argmin())
        raise InputError(
            f"{frames[at].name} and {frames[at + 1].name} share a position: a time series, several echoes or a copy; "
            "save the one volume to use"
        )
    if steps.max() > WIDER * steps.min() and (gap := _gap(frames, steps)) is not None:
        usual = np.quantile(np.delete(steps, gap), 0.5, method="lower")
        raise InputError(
            f"there is a gap of {steps[gap]:.3g} mm between {frames[gap].name} and {frames[gap + 1].name}, "
            f"where other slices are {usual:.3g} mm apart; a slice is missing or damaged"
        )


def _gap(frames: list[Frame], steps: np.ndarray) -> int | None:
    """Which of these unequal steps lacks a slice. None needs evidence that the scanner meant them so."""
    for at, step in enumerate(steps):
        # One long step amid equal ones is a gap, even if the slices were numbered afresh.
        first = int(np.clip(at - 1, 0, max(len(steps) - 3, 0)))
        beside = np.delete(steps[first : first + 3], at - first)
        if np.ptp(beside) <= ROUNDING * beside.min() and step > 1.9 * beside.max():
            return at
    counted = [frame.number for frame in frames]
    if None not in counted:
        if set(np.diff(np.sort(np.array(counted, int)))) == {1}:
            return None
        counts = np.diff(np.array(counted, int))
        if (counts > 0).all() or (counts < 0).all():
            return int(np.abs(counts).argmax()) if np.ptp(counts) else None
    thickness = np.array([frame.thickness for frame in frames])
    uncovered = steps - WIDER * (thickness[:-1] + thickness[1:]) / 2
    return int(uncovered.argmax()) if uncovered.max() > 0 else None
