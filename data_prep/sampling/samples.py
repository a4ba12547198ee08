"""What a sampler returns: the samples of one scan, with what later steps must know of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from data_prep.hashing import bytes_digest
from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.sampling.signatures import signature
from data_prep.settings import Unit

Box = list[float]  # in the sample's pixels: x_min, y_min, x_max, y_max; or a volume's lower, then its upper corner
Look = Literal["ct", "unclear", "other"]  # whether a volume's values are Hounsfield units
Guess = tuple[str, float, float, float]  # a deep picture's number type, its likely black and white, its brightness


@dataclass(frozen=True)
class CropQuality:
    """Of a crop from a registered scan."""

    match: float  # its correlation with the template
    coverage: float  # the share of it that was scanned
    doubt: str | None  # why the scan's pose cannot be trusted
    other_contrast: bool = False  # than the template's


@dataclass(frozen=True)
class SampleFacts:
    pixel_hash: str
    scan_hash: str  # of the whole decoded scan, whatever its file format
    signature: str
    lesions: list[Box] | None = None
    quality: CropQuality | None = None  # for registered scans only
    affine: list[list[float]] | None = None  # from a volume sample's indices to its scan's RAS mm
    source_spacing: list[float] | None = None  # mm, of the first channel's file
    looks: list[Look | None] = field(default_factory=list)  # of each channel of a volume whose intensity rule is `auto`
    unit: Unit | None = None  # in which an image took `spacing`
    guesses: list[Guess | None] = field(default_factory=list)  # of each channel of an image whose rule is `auto`
    sides_known: bool = True  # false where a volume's header leaves left and right uncertain

    @classmethod
    def of(cls, pixels: np.ndarray, scan_hash: str) -> "SampleFacts":
        return cls(bytes_digest(pixels.tobytes()), scan_hash, signature(pixels))


@dataclass(frozen=True)
class ScanSamples:
    """One sample for each region of the study, in order of the regions' names, or else just one."""

    pixels: np.ndarray  # samples, channels, then the axes
    facts: list[SampleFacts]
    thumbnail: np.ndarray  # of the whole scan
    lesion_mask: np.ndarray | None = None  # booleans; registered scans have none


# It reads the source's file, passing `Reserve` on to the reader. An InputError gives the cause but not the path.
Sampler = Callable[[Source, Reserve], ScanSamples]
