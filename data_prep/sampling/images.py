"""The sample of a 2D image: the whole picture, resized to a square."""

import numpy as np
from PIL import Image

from data_prep.hashing import bytes_digest
from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_image
from data_prep.sampling.lesions import resized_lesions
from data_prep.sampling.samples import SampleFacts, ScanSamples
from data_prep.settings import Preprocessing


def sample_image(preprocessing: Preprocessing, source: Source, reserve: Reserve) -> ScanSamples:
    image, size = read_image(source.file, reserve), preprocessing.size
    boxes, mask = resized_lesions(source.marks, image.size, size)
    scan_hash = bytes_digest(str(image.size).encode() + image.tobytes())
    pixels = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    return ScanSamples(pixels[None], [SampleFacts.of(pixels, scan_hash, lesions=boxes)], mask)
