"""The keys of a scan's cache entry and of a whole cohort. Each hashes all that decides its pixels, and reads none."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from data_prep.cohort.cache import Cache, key_of
from data_prep.errors import InputError
from data_prep.manifest.samples import Manifest
from data_prep.manifest.source import Source, naming
from data_prep.readers.formats import suffix_of
from data_prep.settings import DataSettings


class Keys:
    def __init__(self, manifest: Manifest, settings: DataSettings, cache: Cache) -> None:
        self._manifest, self._settings, self._cache = manifest, settings, cache
        self._preprocessing = [self._of_settings(), self._of_template()]

    def of_scan(self, source: Source) -> str:
        marks = sorted(
            key_of(mark.mask and (self._digest(mark.mask, "its mask"), suffix_of(mark.mask)), mark.box, mark.point)
            for mark in source.marks
        )
        others = [self._digest(channel.file, f"its channel {channel.name}") for channel in source.other_channels]
        return key_of(self._preprocessing, self._cache.digest(source.file), others, marks)

    def of_cohort(self, scan_keys: Mapping[Hashable, str]) -> str:
        """A file that cannot be opened is absent from `scan_keys`."""
        return key_of(
            [scan_keys.get(source.scan) for source in self._manifest.sources],
            self._manifest.samples.to_dict("list"),
            self._manifest.positive,
            self._settings.min_match,
            self._settings.min_coverage,
        )

    def _digest(self, file: Path, role: str) -> str:
        with naming(file, role):
            return self._cache.digest(file)

    def _of_settings(self) -> str:
        """The limits of a template's crops are applied to the cached samples, so a new limit needs no registration."""
        limits = {"min_match", "min_coverage"} if self._settings.template and not self._settings.channels else set()
        return self._settings.preprocessing(self._manifest.kind).model_dump_json(exclude=limits)

    def _of_template(self) -> str:
        settings, digests = self._settings, []
        for path in filter(None, (settings.template, settings.region_image)):
            with naming_template_file(path):
                digests.append(self._cache.digest(path))
        return key_of(digests, sorted((name, region.model_dump_json()) for name, region in settings.regions.items()))


@contextmanager
def naming_template_file(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The template or region image {path} cannot be used: {error}.") from error
