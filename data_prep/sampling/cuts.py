"""The samples of one scan of volumes: each channel on the same grids, under its own intensity rule."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from data_prep.errors import InputError
from data_prep.manifest.source import Source, naming
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.sampling.grids import Grid
from data_prep.sampling.intensity import limits_of, looks_like, rule_for, scaled
from data_prep.sampling.resampling import Resampling
from data_prep.sampling.samples import CropQuality, Look, SampleFacts, ScanSamples
from data_prep.sampling.thumbnails import volume_thumbnail
from data_prep.settings import AUTO, MINMAX, Preprocessing


class Cuts:
    """It keeps no volume, so that only one channel's need be in memory."""

    def __init__(self, preprocessing: Preprocessing, grids: list[Grid], first: Volume) -> None:
        self._preprocessing, self._grids = preprocessing, grids
        self._scan_hash, self._thumbnail = first.content_hash(), volume_thumbnail(first.voxels)
        self._spacing, self._sides_known = first.spacing.tolist(), not first.uncertain_sides
        self._channels: list[np.ndarray] = []
        self._looks: list[Look | None] = []
        self._scanned = self._add(first)

    def samples(self, source: Source, reserve: Reserve, qualities: Sequence[CropQuality] = ()) -> ScanSamples:
        """The other channels are placed by their headers, so they must share the first one's frame."""
        for channel in source.other_channels:
            with naming(channel.file, f"its channel {channel.name}"):
                self._check_overlap(self._add(read_volume(channel.file, sides_matter=True, reserve=reserve)))
        pixels = np.stack(self._channels, axis=1)
        facts = [
            replace(
                SampleFacts.of(sample, self._scan_hash),
                quality=quality,
                affine=grid.affine.tolist(),
                source_spacing=self._spacing,
                looks=self._looks,
                sides_known=self._sides_known,
            )
            for sample, grid, quality in zip_longest(pixels, self._grids, qualities)
        ]
        return ScanSamples(pixels, facts, self._thumbnail)

    def _add(self, volume: Volume) -> np.ndarray:
        """Returns which voxels of each sample lie in this volume."""
        rule = self._preprocessing.intensity[len(self._channels)]
        look = looks_like(volume) if rule == AUTO else None
        limits = None if rule == MINMAX else limits_of(rule_for(look) if look else rule, volume.voxels, volume.padding)
        pixels, inside = [], []
        for grid in self._grids:
            resampling = Resampling(volume, grid)
            pixels.append(scaled(resampling.values(limits), resampling.inside, limits))
            inside.append(resampling.inside)
        self._channels.append(np.stack(pixels))
        self._looks.append(look)
        return np.stack(inside)

    def _check_overlap(self, inside: np.ndarray) -> None:
        least = self._preprocessing.min_coverage or 0
        for own, first in zip(inside, self._scanned, strict=True):
            if first.any() and (share := own[first].mean()) < least:
                raise InputError(
                    f"it covers {share:.0%} of what the first channel shows in the sample (`min_coverage`: {least}); "
                    "channels must come from one examination, or be registered to each other"
                )
