from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.pixels import apply_modality_lut, apply_windowing, convert_color_space

from data_prep.errors import InputError
from data_prep.readers.dicom.files import is_series
from data_prep.readers.formats import kind_of
from data_prep.readers.reading import read_header, read_picture, read_volume
from tests.data_prep.making import picture, prepared
from tests.data_prep.readers.dicom_files import image, item, save
from tests.data_prep.readers.viewing import read_image

RAMP = np.arange(4096, dtype=np.uint16).reshape(32, 128)
SHIPPED_WITH_PYDICOM = Path(pydicom.__file__).parent / "data" / "test_files"


def radiograph(**facts):
    return image(RAMP, uid.DigitalXRayImageStorageForPresentation, **{"bits": 12, "Modality": "DX"} | facts)


def grey(dataset, folder):
    return np.asarray(read_image(save(dataset, folder / "IM1")))[..., 0]


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_first_window_is_applied_to_real_values(tmp_path, function, photometric):
    dataset = radiograph(photometric=photometric, RescaleSlope=0.5, RescaleIntercept=-100, VOILUTFunction=function)
    dataset.WindowCenter, dataset.WindowWidth = [900, 5], [40, 5]
    dataset.PresentationLUTShape = "INVERSE" if photometric == "MONOCHROME1" else "IDENTITY"
    expected = (apply_windowing(apply_modality_lut(RAMP, dataset), dataset) + 100) / 0.5 / 4095 * 255
    np.testing.assert_allclose(grey(dataset, tmp_path), 255 - expected if "1" in photometric else expected, atol=0.51)


@pytest.mark.parametrize("representation", ["US", "OW"])
def test_a_lookup_table_goes_before_a_window(tmp_path, representation):
    table = np.rint(1023 * np.linspace(0, 1, 1000) ** 2).astype("<u2")
    lookup = item()
    lookup.add_new("LUTDescriptor", "US", [1000, 2000, 10])
    lookup.add_new("LUTData", representation, table.tolist() if representation == "US" else table.tobytes())
    shown = grey(radiograph(VOILUTSequence=[lookup], WindowCenter=5, WindowWidth=5), tmp_path)
    np.testing.assert_allclose(shown, table[RAMP.clip(2000, 2999) - 2000] / 1023 * 255, atol=0.51)


@pytest.mark.parametrize("bits", [12, 16])
def test_without_a_window_the_bit_depth_is_used(tmp_path, bits):
    np.testing.assert_allclose(grey(radiograph(bits=bits), tmp_path), RAMP / 4095 * 255, atol=0.51)


def test_a_study_s_window_replaces_the_file_s_and_bone_stays_white(tmp_path):
    dataset = radiograph(photometric="MONOCHROME1", WindowCenter=5, WindowWidth=5, VOILUTFunction="SIGMOID")
    shown = read_picture(save(dataset, tmp_path / "IM1")).shown((0, 255))
    np.testing.assert_array_equal(np.asarray(shown)[..., 0], 255 - RAMP.clip(0, 255))


@pytest.mark.parametrize("form", ["RGB", "planes", "YBR_FULL"])
def test_colours_come_as_rgb(tmp_path, form):
    colours = np.asarray(picture())
    dataset = image(colours, uid.UltrasoundImageStorage, "RGB")
    if form == "planes":
        dataset.PlanarConfiguration, dataset.PixelData = 1, colours.transpose(2, 0, 1).tobytes()
    elif form == "YBR_FULL":
        dataset = image(convert_color_space(colours, "RGB", form), uid.UltrasoundImageStorage, form)
    np.testing.assert_allclose(np.asarray(read_image(save(dataset, tmp_path / "IM1")), int), colours, atol=1)


@pytest.mark.parametrize(
    "name",
    [
        "examples_palette",
        "examples_jpeg2k",
        "SC_ybr_full_422_uncompressed",
        "SC_rgb_dcmtk_+eb+cy+s2",
        "SC_rgb_jpeg_gdcm",
        "SC_rgb_jls_lossy_line",
        "SC_rgb_rle",
        "JPGExtended",
        "693_J2KI",
        "J2K_pixelrep_mismatch",
        "MR_small_bigendian",
    ],
)
def test_files_from_other_writers_decode_as_in_gdcm(name):
    path = SHIPPED_WITH_PYDICOM / f"{name}.dcm"
    np.testing.assert_array_equal(read_picture(path).values, sitk.GetArrayFromImage(sitk.ReadImage(path))[0])


def test_spacing_and_aspect_are_height_then_width(tmp_path):
    region = item(PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3, PhysicalDeltaX=0.025, PhysicalDeltaY=0.05)
    for facts, spacing in (
        ({"PixelSpacing": [0.5, 0.25], "ImagerPixelSpacing": [1, 1]}, (0.5, 0.25)),
        ({"ImagerPixelSpacing": [0.5, 0.25]}, (0.5, 0.25)),
        ({"SequenceOfUltrasoundRegions": [region]}, (0.5, 0.25)),
        ({"PixelAspectRatio": [2, 1]}, None),
    ):
        path = save(radiograph(**facts), tmp_path / "IM1")
        found, header = read_picture(path), read_header(path)
        assert (found.spacing, found.aspect, found.modality) == (spacing, 2, "DX")
        assert (header.kind, header.shape, header.spacing) == ("image", RAMP.shape, spacing)


def test_a_cohort_s_radiographs_keep_their_own_windows_but_its_ct_slices_share_one(tmp_path):
    values = np.tile(np.arange(8, dtype=np.int16) * 100, (8, 1))
    for modality, expected in (("DX", [64, 32]), ("CT", [153, 153])):
        for width in (800, 1600):
            facts = {"WindowCenter": width / 2, "WindowWidth": width, "Modality": modality}
            save(image(values, **facts), tmp_path / modality / f"IM{width:04}")
        cohort = prepared(tmp_path / modality, [{"path": "IM0800"}, {"path": "IM1600"}], for_prediction=True)
        assert cohort.pixels[:, 0, 0, 2].tolist() == expected


def test_stills_are_images_and_a_film_is_refused_as_one(tmp_path):
    assert [kind_of(save(radiograph(), tmp_path / name)) for name in ("IM1", "a.DCM", "1.2.840.5")] == ["image"] * 3
    assert not is_series(tmp_path)
    with pytest.raises(InputError, match="a still by its file"):
        read_volume(tmp_path / "IM1")
    film = SHIPPED_WITH_PYDICOM / "examples_ybr_color.dcm"
    assert kind_of(film) == "image"
    with pytest.raises(InputError, match="30 frames are times"):
        read_image(film)
