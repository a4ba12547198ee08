"""The sample of a 2D image: the whole picture, or a crop around the row's mark. Each file gives three channels."""

from dataclasses import replace

import numpy as np
from PIL import Image

from data_prep.errors import InputError
from data_prep.hashing import bytes_digest
from data_prep.manifest.marks import Mark
from data_prep.manifest.source import Source, naming
from data_prep.memory_budget import Reserve
from data_prep.readers.picture import Picture, bulk_range
from data_prep.readers.reading import read_picture
from data_prep.sampling.frames import Frame
from data_prep.sampling.intensity import CT_WINDOW, limits_of
from data_prep.sampling.lesions import check_in_sample, check_inside, framed_lesions
from data_prep.sampling.masks import picture_mask
from data_prep.sampling.samples import Guess, SampleFacts, ScanSamples
from data_prep.sampling.thumbnails import image_thumbnail
from data_prep.settings import AUTO, MINMAX, Preprocessing, Rule, Unit

LIKE_PROPORTIONS = 0.02


def sample_image(preprocessing: Preprocessing, source: Source, reserve: Reserve) -> ScanSamples:
    picture = read_picture(source.file, reserve)
    for mark in source.marks:
        check_inside(mark, picture.size)
    marked = [(mark, picture_mask(mark, picture.size)) for mark in source.marks]
    centre = _centre(*marked[0], preprocessing) if preprocessing.crop else None
    unit = preprocessing.spacing_unit or ("mm" if picture.spacing else "pixels") if preprocessing.spacing else None
    frame = _frame(picture, preprocessing, centre, unit)
    boxes, lesion = framed_lesions(marked, frame)
    if any(mask is not None or mark.box or mark.point for mark, mask in marked):
        check_in_sample(lesion, preprocessing)

    image = picture.shown()
    first_rule, *other_rules = preprocessing.intensity
    channels = [frame.cut(_shown(picture, first_rule, frame), Image.Resampling.BILINEAR)]
    guesses = [_guess(picture, first_rule)]
    for channel, rule in zip(source.other_channels, other_rules, strict=True):
        with naming(channel.file, f"its channel {channel.name}"):
            other = read_picture(channel.file, reserve)
            own = _same_view(frame, picture, other)
            channels.append(own.cut(_shown(other, rule, own), Image.Resampling.BILINEAR))
            guesses.append(_guess(other, rule))
    pixels = np.concatenate(channels, axis=2).transpose(2, 0, 1)
    facts = SampleFacts.of(pixels, image_hash(image))
    spacing = list(picture.spacing or ()) or None
    facts = replace(facts, lesions=boxes, unit=unit, source_spacing=spacing, guesses=guesses)
    return ScanSamples(pixels[None], [facts], image_thumbnail(image), lesion)


def _centre(mark: Mark, mask: np.ndarray | None, preprocessing: Preprocessing) -> np.ndarray:
    if preprocessing.crop == "point":
        return np.array(mark.point) if mark.point else np.reshape(mark.box, (2, 2)).mean(axis=0)
    if mask is None:
        raise InputError("its mask is empty, and `crop: mask` needs a mark in every row, whatever its class")
    return np.array([np.average(np.arange(len(own)) + 0.5, weights=own) for own in (mask.sum(0), mask.sum(1))])


def _frame(picture: Picture, preprocessing: Preprocessing, centre: np.ndarray | None, unit: Unit | None) -> Frame:
    size, own_size = np.array(preprocessing.shape[::-1]), np.array(picture.size)
    if preprocessing.stretch:
        return Frame.holding(own_size, size, size)
    pixel = np.array([1, picture.aspect])
    if unit == "mm":
        if picture.spacing is None:
            raise InputError("`spacing` is in mm, and the file does not say how large its pixels are")
        pixel = np.array(picture.spacing[::-1])
    if centre is None and not preprocessing.spacing:
        extent = own_size * pixel
        return Frame.holding(own_size, np.maximum(np.rint(extent / (extent / size).max()), 1), size)
    step = np.array(preprocessing.spacing or (1, 1))[::-1] / pixel
    return Frame.around(own_size / 2 if centre is None else centre, step, size)


def _same_view(frame: Frame, first: Picture, other: Picture) -> Frame:
    """Pictures do not say where they lie, so channels must show the same view, though with any number of pixels."""
    factor = np.divide(other.size, first.size)
    if abs(factor[0] * first.aspect / (factor[1] * other.aspect) - 1) > LIKE_PROPORTIONS:
        raise InputError(
            f"it is {other.size[0]} x {other.size[1]} and the first channel is {first.size[0]} x {first.size[1]}; "
            "channels must show the same view"
        )
    return frame.scaled(factor)


def _guess(picture: Picture, rule: Rule) -> Guess | None:
    """Where the picture's own values decide its bit depth."""
    numbers = picture.values.dtype
    if rule != AUTO or picture.modality or numbers.kind == "f" or numbers.itemsize == 1:
        return None
    return numbers.name, *picture.window, bulk_range(picture.values)[1]


def image_hash(image: Image.Image) -> str:
    return bytes_digest(str(image.size).encode() + image.tobytes())


def _shown(picture: Picture, rule: Rule, frame: Frame) -> Image.Image:
    if rule == AUTO:  # a CT slice's own window would give one tissue another grey at each site
        return picture.shown(CT_WINDOW.bounds if picture.modality == "CT" and picture.values.itemsize > 1 else None)
    if rule.name == "full_range":
        return picture.shown(picture.full_range)
    if rule == MINMAX:
        _, box = frame.seen(picture.size)
        part = picture.values[int(box[1]) : int(np.ceil(box[3])), int(box[0]) : int(np.ceil(box[2]))]
        low, high = (float(part.min()), float(part.max())) if part.size else (0, 0)
    else:
        low, high = limits_of(rule, picture.values)
    return picture.shown((low, high))
