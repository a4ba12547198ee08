"""The samples of a whole head: it is registered to the template, and each region is cut from it."""

import numpy as np

from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_volume
from data_prep.registration.rigid import Registrar
from data_prep.registration.template import Template
from data_prep.sampling.crops import region_crop
from data_prep.sampling.samples import CropQuality, SampleFacts, Sampler, ScanSamples
from data_prep.settings import Preprocessing


def head_sampler(preprocessing: Preprocessing, template: Template) -> Sampler:
    """What depends on the template alone is computed here, once for a cohort."""
    regions, size = list(template.regions.values()), preprocessing.size
    registrar = Registrar(template.volume, regions)
    on_template = [template.crop(region, size) for region in regions]

    def sample_head(source: Source, reserve: Reserve) -> ScanSamples:
        volume = read_volume(source.file, sides_matter=True, reserve=reserve)
        found = registrar.register(volume)
        crops = [region_crop(volume, found.pose, region, size) for region in regions]
        pixels, scan_hash = np.stack([crop.pixels[None] for crop in crops]), volume.content_hash()
        facts = [
            SampleFacts.of(sample, scan_hash, quality=CropQuality(match, crop.coverage(expected), found.doubt))
            for sample, match, crop, expected in zip(pixels, found.matches, crops, on_template, strict=True)
        ]
        return ScanSamples(pixels, facts)

    return sample_head
