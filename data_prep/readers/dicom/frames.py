"""A slice's facts, alike whether it is a classic file or a frame of an enhanced one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.dicom.files import frame_count, frames_are_times

if TYPE_CHECKING:
    from pydicom import Dataset

# Frames that differ in one of these belong to different volumes.
VOLUME_MARKERS = {
    "times": ("FrameContentSequence", "TemporalPositionIndex"),
    "stacks": ("FrameContentSequence", "StackID"),
    "echoes": ("MREchoSequence", "EffectiveEchoTime"),
    "b-values": ("MRDiffusionSequence", "DiffusionBValue"),
    "kinds of image": ("MRImageFrameTypeSequence", "ComplexImageComponent"),
}


@dataclass(frozen=True)
class Frame:
    file: Path
    dataset: "Dataset"
    index: int = 0  # in its file

    @property
    def name(self) -> str:
        return self.file.name if frame_count(self.dataset) == 1 else f"frame {self.index + 1} of {self.file.name}"

    def holder(self, group: str) -> "Dataset":
        """Where a group of facts lies: with the frame, with all frames, or in the file's top level."""
        for keyword, index in (("PerFrameFunctionalGroupsSequence", self.index), ("SharedFunctionalGroupsSequence", 0)):
            if (groups := self.dataset.get(keyword)) and (items := groups[index].get(group)):
                return items[0]
        return self.dataset

    def fact(self, group: str, keyword: str) -> Any:
        found = self.holder(group).get(keyword)
        return self.dataset.get(keyword) if found is None else found

    @property
    def scaling(self) -> tuple[float, float]:
        """The slope and intercept that turn stored values into real ones."""
        slope, intercept = (
            self.fact("PixelValueTransformationSequence", keyword) for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        return float(slope or self.dataset.get("DoseGridScaling") or 1), float(intercept or 0)

    @property
    def spacing(self) -> np.ndarray | None:
        """A pixel's height and width in mm."""
        return numbers(self.fact("PixelMeasuresSequence", "PixelSpacing"), 2)

    @property
    def thickness(self) -> float:
        return float(self.fact("PixelMeasuresSequence", "SliceThickness") or 0)

    @property
    def number(self) -> int | None:
        """The scanner's own count of the slices."""
        if frame_count(self.dataset) > 1:
            return self.fact("FrameContentSequence", "InStackPositionNumber")
        return self.dataset.get("InstanceNumber")

    @property
    def directions(self) -> np.ndarray | None:
        """Along a row and down a column, in LPS."""
        found = self._of_plane("PlaneOrientationSequence", "ImageOrientationPatient", 6)
        return None if found is None else found.reshape(2, 3)

    @property
    def position(self) -> np.ndarray | None:
        """Of the first pixel's centre, in LPS mm."""
        own = self._of_plane("PlanePositionSequence", "ImagePositionPatient", 3)
        if frame_count(self.dataset) == 1 or self.dataset.get("PerFrameFunctionalGroupsSequence"):
            return own
        # Older files of many frames place the first, and two kinds say where the others lie.
        if own is None or (directions := self.directions) is None:
            return None
        if offsets := self.dataset.get("GridFrameOffsetVector"):
            return own + (offsets[self.index] - offsets[0]) * np.cross(*directions)
        if "RECON TOMO" in (self.dataset.get("ImageType") or ()) and (step := self.dataset.get("SpacingBetweenSlices")):
            return own + self.index * step * np.cross(*directions)
        return None

    def _of_plane(self, group: str, keyword: str, count: int) -> np.ndarray | None:
        found = self.fact(group, keyword)
        if not found and (detectors := self.dataset.get("DetectorInformationSequence")):  # nuclear medicine
            found = detectors[0].get(keyword)
        return numbers(found, count)


def numbers(value: Any, count: int) -> np.ndarray | None:
    """None unless the value is that many finite numbers."""
    try:
        found = np.array(list(value), float)
    except (TypeError, ValueError):
        return None
    return found if found.shape == (count,) and np.isfinite(found).all() else None


def frames_of(file: Path, dataset: "Dataset") -> list[Frame]:
    count, described = frame_count(dataset), dataset.get("PerFrameFunctionalGroupsSequence")
    if frames_are_times(dataset):
        raise InputError(f"its {count} frames are times, not slices: it is a time series; save the one frame to use")
    if "MOSAIC" in (dataset.get("ImageType") or ()):
        raise InputError(f"{file.name} is a mosaic of slices, as fMRI and diffusion are stored; convert it to NIfTI")
    if described and len(described) != count:
        raise InputError(f"{file.name} holds {count} frames, but describes {len(described)}; export it again")
    return [Frame(file, dataset, index) for index in range(count)]


def check_one_volume(frames: list[Frame]) -> None:
    for what, (group, keyword) in VOLUME_MARKERS.items():
        found = {holder.get(keyword) for frame in frames if (holder := frame.holder(group)) is not frame.dataset}
        if (count := len(found - {None})) > 1:
            cause = "a time series" if what == "times" else "several volumes"
            raise InputError(f"its frames are of {count} {what}, so it holds {cause}; save the one volume to use")
