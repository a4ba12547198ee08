import os
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.phantoms.head import in_random_axis_order, random_pose
from data_prep.readers.reading import read_header, read_volume
from data_prep.readers.volume import Volume
from tests.data_prep.making import AFFINE, save_dicom, save_nifti, voxels


def save_as(form, folder, volume):
    plain = save_nifti(folder / "plain.nii", volume.voxels, volume.affine)
    path = folder / f"scan.{form.split()[0]}"
    if form == "dicom":
        save_dicom(path, volume.voxels, volume.affine)
    elif form == "nii big-endian":
        nibabel.save(nibabel.Nifti1Image(volume.voxels, volume.affine, nibabel.Nifti1Header(endianness=">")), path)
    elif form == "nii version 2":
        nibabel.save(nibabel.Nifti2Image(volume.voxels, volume.affine), path)
    elif form == "nii fourth axis":
        save_nifti(path, volume.voxels[..., None], volume.affine)
    else:
        sitk.WriteImage(sitk.ReadImage(plain), path)
    return path


FORMS = ["nii.gz", "hdr", "nrrd", "nhdr", "mha", "mhd", "dicom", "nii big-endian", "nii version 2", "nii fourth axis"]


@pytest.mark.parametrize("form", FORMS)
@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(seed=st.integers(0, 1000))
def test_every_format_and_axis_order_gives_the_same_volume(tmp_path_factory, form, seed):
    random = np.random.default_rng(seed)
    original = Volume(voxels(), random_pose(random, 25, 30) @ AFFINE)
    path = save_as(form, tmp_path_factory.mktemp("forms"), in_random_axis_order(original, random))
    volume = read_volume(path, sides_matter=True)
    np.testing.assert_array_equal(volume.voxels, original.voxels)
    np.testing.assert_allclose(volume.affine, original.affine, atol=1e-3)
    header = read_header(path)
    assert (header.kind, header.shape, header.tilt) == ("volume", voxels().shape, 0)
    assert header.spacing == pytest.approx((2, 1.5, 3), abs=1e-3)
    assert volume.content_hash() == Volume(voxels().astype(np.float32), AFFINE).content_hash()


def test_uncertain_sides_are_refused_only_where_they_matter(tmp_path):
    flipped = np.diag([-1, 1, 1, 1]) @ AFFINE
    for name, sform, qform in (("qform.nii", AFFINE, flipped), ("sform.nii", flipped, AFFINE)):
        mirrored = nibabel.Nifti1Image(voxels(), sform)
        mirrored.set_qform(qform, code=1, update_affine=False)
        nibabel.save(mirrored, tmp_path / name)
    save_nifti(tmp_path / "bare.nii", voxels(), None)
    raw = b"\n" + voxels().tobytes("F")
    (tmp_path / "bare.nrrd").write_bytes(
        b"NRRD0004\ntype: short\ndimension: 3\nsizes: 10 12 9\nendian: little\nencoding: raw\n" + raw
    )
    (tmp_path / "bare.mha").write_bytes(
        b"NDims = 3\nDimSize = 10 12 9\nElementType = MET_SHORT\nElementDataFile = LOCAL" + raw
    )
    for name in ("qform.nii", "sform.nii", "bare.nii", "bare.nrrd", "bare.mha"):
        np.testing.assert_array_equal(read_volume(tmp_path / name).voxels, voxels())
        with pytest.raises(InputError, match="no orientation" if "bare" in name else "disagree on handedness"):
            read_volume(tmp_path / name, sides_matter=True)


@pytest.mark.parametrize(
    ("geometry", "expected"),
    [
        ('space: RAS\nspace directions: (2,0,0) (0,1,0) (0,0,3)\nspace units: "cm" "cm" "cm"', [20, 10, 30]),
        ('space: LPS\nspace directions: (2,0,0) (0,1,0) (0,0,3)\nspace units: "microns" "mm" "m"', [0.002, 1, 3000]),
        ('spacings: 2 1 3\nunits: "centimeters" "cm" "cm"', [20, 10, 30]),
        ('spacings: 2 1 3\nunits: "inch" "inch" "inch"', "in 'inch'"),
        ("spacings: 2 1 3\nkinds: domain domain time", "time series"),
    ],
)
def test_an_nrrd_s_units_become_millimetres(tmp_path, geometry, expected):
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 10 12 9\nendian: little\nencoding: raw\n{geometry}\n\n"
    (tmp_path / "s.nrrd").write_bytes(header.encode() + voxels().tobytes("F"))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_volume(tmp_path / "s.nrrd")
    else:
        np.testing.assert_allclose(read_volume(tmp_path / "s.nrrd").spacing, expected)


@pytest.mark.parametrize("form", ["nii.gz", "nrrd", "nhdr", "mha", "mhd", "dicom"])
@pytest.mark.parametrize("stem", [b"V", b"M\xfcller", "Mu\N{COMBINING DIAERESIS}ller".encode()])
def test_a_name_s_case_and_encoding_make_no_difference(tmp_path, form, stem):
    if b"\xfc" in stem and sys.platform != "linux":
        pytest.skip("only Linux allows a name that is not UTF-8")
    path = save_as(form, tmp_path, Volume(voxels(), AFFINE))
    renamed = path.rename(tmp_path / f"{os.fsdecode(stem)}.{form.upper()}")
    np.testing.assert_array_equal(read_volume(renamed).voxels, voxels())


@pytest.mark.parametrize("form", ["nii.gz", "nrrd", "dicom"])
def test_whole_numbers_stay_small(tmp_path, form):
    assert read_volume(save_as(form, tmp_path, Volume(voxels(), AFFINE))).voxels.dtype == np.int16


def test_an_empty_mask_is_read_on_request(tmp_path):
    path = save_nifti(tmp_path / "mask.nii", np.zeros((4, 4, 4), np.uint8))
    assert not read_volume(path, may_be_constant=True).voxels.any()


def test_voxels_that_are_not_numbers_become_the_darkest(tmp_path):
    array = voxels().astype(np.float32) + 7
    array[0, 0, :2] = np.nan, np.inf
    volume = read_volume(save_nifti(tmp_path / "s.nii", array))
    assert volume.voxels[0, 0, :2].tolist() == [np.nanmin(array)] * 2


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (voxels(shape=(8, 8, 8, 3)), "time series"),
        (voxels(shape=(8, 8, 1)), "single slice"),
        (np.ones((8, 8, 8), np.int16), "constant"),
        (np.full((8, 8, 8), np.nan), "none of its voxels"),
    ],
)
@pytest.mark.parametrize("form", ["nii", "nrrd"])
def test_what_is_no_usable_volume_is_refused(tmp_path, array, cause, form):
    sitk.WriteImage(sitk.GetImageFromArray(array.T, isVector=False), tmp_path / f"s.{form}")
    with pytest.raises(InputError, match=cause):
        read_volume(tmp_path / f"s.{form}")


@pytest.mark.parametrize("form", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_file_is_refused(tmp_path, form, kept):
    path = save_as(form, tmp_path, Volume(voxels(), AFFINE))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_volume(path)
