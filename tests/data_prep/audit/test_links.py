import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from data_prep.audit.links import Link, find_links, without_chains
from data_prep.sampling.thumbnails import image_thumbnail, volume_thumbnail
from tests.data_prep.audit.copying import CHANGES, captioned, copied_volume
from tests.data_prep.making import picture


def pairs_among(thumbnails):
    patients = np.arange(len(thumbnails))
    return [link[:2] for link in without_chains(find_links(thumbnails, patients), patients, thumbnails[0].ndim)]


def field(random, width, shape):
    smooth = ndimage.gaussian_filter(random.normal(size=shape), width)
    return smooth / smooth.std()


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change.__name__)
def test_each_changed_picture_is_linked_to_its_original_alone(change):
    random, pictures = np.random.default_rng(0), [picture(seed).resize((256, 192)) for seed in range(5)]
    thumbnails = list(map(image_thumbnail, pictures + [change(own, random) for own in pictures]))
    assert pairs_among(thumbnails) == [(row, row + 5) for row in range(5)]


def test_cropped_mirrored_and_resampled_volumes_are_linked_to_their_originals_alone():
    random = np.random.default_rng(0)
    volumes = [field(random, 2, (36, 40, 30)) for _ in range(4)]
    thumbnails = list(map(volume_thumbnail, volumes + [copied_volume(own, random) for own in volumes]))
    assert pairs_among(thumbnails) == [(row, row + 4) for row in range(4)]


def test_a_shared_frame_and_caption_or_a_plain_shape_make_no_copy():
    y, x = np.mgrid[-1:1:192j, -1:1:256j]
    framed = [np.asarray(picture(seed).resize((256, 192))) * (np.hypot(x, y) < 1)[..., None] for seed in range(8)]
    pictures = [captioned(Image.fromarray(own), np.random.default_rng(0)) for own in framed]
    for seed in range(8):
        outline = np.hypot(x, y) + 0.03 * field(np.random.default_rng(seed), 12, x.shape)
        pictures.append(Image.fromarray(outline < 0.4))
    assert pairs_among([*map(image_thumbnail, pictures), np.zeros((96, 96), np.uint8)]) == []


def test_registered_look_alikes_do_not_collapse_and_a_copy_among_them_is_still_found():
    random = np.random.default_rng(0)
    anatomy = field(random, 2, (96, 96))
    scans = [128 + 30 * (anatomy + 0.5 * field(random, 2, anatomy.shape)) for _ in range(30)]
    thumbnails = [scan.clip(0, 255).astype(np.uint8) for scan in scans]
    thumbnails.append(image_thumbnail(Image.fromarray(thumbnails[7][5:, :-8])))
    assert len(find_links(thumbnails, np.arange(31))) > 30
    assert pairs_among(thumbnails) == [(7, 30)]


def test_many_copies_of_one_scan_stay_one_group():
    links = [Link(0, row, 0.95, 1.8) for row in range(1, 40)]
    assert without_chains(links, np.arange(1000), 2) == links
