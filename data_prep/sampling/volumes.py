"""The sample of a volume that is a crop already: the whole volume, stretched to a cube."""

from data_prep.errors import InputError
from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_volume
from data_prep.sampling.crops import whole_crop
from data_prep.sampling.samples import SampleFacts, ScanSamples
from data_prep.settings import Preprocessing


def sample_volume(preprocessing: Preprocessing, source: Source, reserve: Reserve) -> ScanSamples:
    volume = read_volume(source.file, reserve=reserve)
    pixels = whole_crop(volume, preprocessing.size)[None]
    if pixels.max() == -1:
        raise InputError(f"it is constant once resampled to {preprocessing.size} voxels an edge")
    return ScanSamples(pixels[None], [SampleFacts.of(pixels, volume.content_hash())])
