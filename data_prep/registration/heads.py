"""The samples of a whole head: it is registered to the template, and each region is cut from it."""

from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_volume
from data_prep.registration.rigid import Registrar
from data_prep.registration.template import Template
from data_prep.sampling.crops import region_crop
from data_prep.sampling.cuts import Cuts
from data_prep.sampling.grids import region_grid
from data_prep.sampling.samples import CropQuality, Sampler, ScanSamples
from data_prep.settings import Preprocessing


def head_sampler(preprocessing: Preprocessing, template: Template) -> Sampler:
    """What depends on the template alone is computed here, once for a cohort. The first channel is registered."""
    regions, shape, spacing = list(template.regions.values()), preprocessing.shape, preprocessing.spacing
    registrar = Registrar(template.volume, regions)
    on_template = [template.crop(region, shape, spacing) for region in regions]

    def sample_head(source: Source, reserve: Reserve) -> ScanSamples:
        volume = read_volume(source.file, sides_matter=True, reserve=reserve)
        found = registrar.register(volume)
        coverages = [
            region_crop(volume, found.pose, region, shape, spacing).coverage(expected)
            for region, expected in zip(regions, on_template, strict=True)
        ]
        qualities = [CropQuality(found.match, coverage, found.doubt, found.other_contrast) for coverage in coverages]
        cuts = Cuts(
            preprocessing, [region_grid(region, shape, spacing).moved(found.pose) for region in regions], volume
        )
        del volume
        return cuts.samples(source, reserve, qualities)

    return sample_head
