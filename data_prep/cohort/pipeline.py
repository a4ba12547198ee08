"""The steps that a study's settings ask for: which sampler, with which template, and how its samples are judged."""

import math
from functools import partial
from pathlib import Path

from data_prep.cohort.keys import naming_template_file
from data_prep.cohort.prepared import REGION_IMAGE_FILE, TEMPLATE_FILE
from data_prep.manifest.source import Source
from data_prep.memory_budget import MemoryBudget, explaining_shortage
from data_prep.readers.nifti import write_nifti
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.registration.faults import crop_fault
from data_prep.registration.heads import head_sampler
from data_prep.registration.template import Template, make_template
from data_prep.sampling.images import sample_image
from data_prep.sampling.resampling import working_bytes
from data_prep.sampling.samples import SampleFacts, Sampler
from data_prep.sampling.volumes import sample_volume
from data_prep.settings import DataSettings, Kind


class Pipeline:
    def __init__(self, kind: Kind, settings: DataSettings) -> None:
        self._settings = settings
        self._kept: dict[str, Volume] = {}  # the template and the region image, by their names in a cohort's folder
        self.template = self._read_template()
        self.preprocessing = settings.preprocessing(kind, self.template.regions if self.template else None)
        self.sampler = self._choose_sampler()

    @property
    def working_space(self) -> int:
        """The bytes that resampling takes beside the scan itself. For a volume, most are its grid's coordinates."""
        cells = math.prod(self.preprocessing.shape)
        return 2**20 + (working_bytes(cells) if self.preprocessing.kind == "volume" else 16 * cells)

    def place_of(self, source: Source) -> int:
        """Which of its scan's samples the source stands for."""
        return 0 if source.region is None else sorted(self._settings.regions).index(source.region)

    def fault_of(self, facts: SampleFacts) -> str | None:
        """Why a sample must not be used, if there is a reason."""
        return crop_fault(facts.quality, self._settings) if facts.quality else None

    def copy_template_to(self, folder: Path) -> None:
        """Without a scanner's tags."""
        for name, volume in self._kept.items():
            write_nifti(volume, folder / name, exact=True)

    def _choose_sampler(self) -> Sampler:
        if self.template:
            return head_sampler(self.preprocessing, self.template)
        return partial(sample_image if self.preprocessing.kind == "image" else sample_volume, self.preprocessing)

    def _read_template(self) -> Template | None:
        settings = self._settings
        if settings.template is None:
            return None
        volume = self._read_and_keep(settings.template, TEMPLATE_FILE)
        labels = self._read_and_keep(settings.region_image, REGION_IMAGE_FILE) if settings.region_image else None
        return make_template(volume, labels, settings)

    def _read_and_keep(self, path: Path, name: str) -> Volume:
        with explaining_shortage(str(path)), naming_template_file(path), MemoryBudget().for_one_scan() as reserve:
            self._kept[name] = read_volume(path, sides_matter=True, reserve=reserve).evened()
        return self._kept[name]
