"""What a sampler returns: the samples of one scan, with what later steps must know of each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from data_prep.hashing import bytes_digest
from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.sampling.signatures import signature

Box = list[float]  # x_min, y_min, x_max, y_max, in the sample's pixels


@dataclass(frozen=True)
class CropQuality:
    """Of a crop from a registered scan."""

    match: float  # its correlation with the template
    coverage: float  # the share of it that was scanned
    doubt: str | None  # why the scan's pose cannot be trusted


@dataclass(frozen=True)
class SampleFacts:
    pixel_hash: str
    scan_hash: str  # of the whole decoded scan, whatever its file format
    signature: str
    lesions: list[Box] | None = None  # for images only
    quality: CropQuality | None = None  # for registered scans only

    @classmethod
    def of(
        cls, pixels: np.ndarray, scan_hash: str, *, lesions: list[Box] | None = None, quality: CropQuality | None = None
    ) -> "SampleFacts":
        return cls(bytes_digest(pixels.tobytes()), scan_hash, signature(pixels), lesions, quality)


@dataclass(frozen=True)
class ScanSamples:
    """One sample for each region of the study, in order of the regions' names, or else just one."""

    pixels: np.ndarray  # samples, channels, then the axes
    facts: list[SampleFacts]
    lesion_mask: np.ndarray | None = None  # booleans, for images only


# It reads the source's file, passing `Reserve` on to the reader. An InputError gives the cause but not the path.
Sampler = Callable[[Source, Reserve], ScanSamples]
