"""Turning one file into its samples. Nothing here sees another file of the cohort, or a label."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from data_prep.cohort.template import Template
from data_prep.errors import InputError
from data_prep.manifest.samples import Source
from data_prep.memory_budget import Reserve, reserve_nothing
from data_prep.readers.volumes import read_volume
from data_prep.sampling.signatures import signature
from data_prep.settings import Kind

# Facts for JSON, and arrays. The facts' `parts` and the array `pixels` hold an item for each region, or just one.
Prepared = tuple[dict[str, Any], dict[str, np.ndarray]]
Preparer = Callable[[Source, Reserve], Prepared]


def working_space(kind: Kind, size: int) -> int:
    """The bytes that resampling takes beside the scan itself. For a volume, most are its grid's coordinates."""
    return 2**20 + (80 * size**3 if kind == "volume" else 16 * size**2)


def prepare_image(source: Source, reserve: Reserve, size: int) -> Prepared:
    from data_prep.readers.images import image_hash, read_image, resized_lesions, resized_pixels

    image = read_image(source.file, reserve)
    boxes, mask = resized_lesions(source.marks, image.size, size)
    facts, arrays = _described(image_hash(image), resized_pixels(image, size)[None], [{"lesions": boxes}])
    return facts, arrays | {"mask": np.packbits(mask, axis=-1)}


def prepare_crop(source: Source, reserve: Reserve, size: int) -> Prepared:
    from data_prep.sampling.crops import whole_crop

    volume = read_volume(source.file, reserve=reserve)
    crop = whole_crop(volume, size)
    if crop.max() == -1:
        raise InputError(f"it is constant once resampled to {size} voxels an edge")
    return _described(volume.content_hash(), crop[None, None], [{}])


def head_preparer(template: Template, size: int) -> Preparer:
    from data_prep.registration.rigid import Registrar
    from data_prep.sampling.crops import region_crop

    regions = list(template.regions.values())
    registrar = Registrar(template.volume, regions)
    on_template = [region_crop(template.volume, np.eye(4), region, size) for region in regions]

    def prepare_head(source: Source, reserve: Reserve = reserve_nothing) -> Prepared:
        volume = read_volume(source.file, sides_matter=True, reserve=reserve)
        found = registrar.register(volume)
        crops = [region_crop(volume, found.pose, region, size) for region in regions]
        parts = [
            {"match": match, "coverage": crop.coverage(expected), "doubt": found.doubt}
            for match, crop, expected in zip(found.matches, crops, on_template, strict=True)
        ]
        return _described(volume.content_hash(), np.stack([crop.pixels[None] for crop in crops]), parts)

    return prepare_head


def _described(scan_hash: str, pixels: np.ndarray, parts: list[dict[str, Any]]) -> Prepared:
    for sample, part in zip(pixels, parts, strict=True):
        part["pixel_hash"] = hashlib.sha256(sample.tobytes()).hexdigest()
        part |= {"scan_hash": scan_hash, "signature": signature(sample)}
    return {"parts": parts}, {"pixels": pixels}
