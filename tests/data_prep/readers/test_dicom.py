from functools import partial

import imagecodecs
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom import uid

from data_prep.errors import InputError
from data_prep.readers.dicom.files import is_series
from data_prep.readers.formats import kind_of
from data_prep.readers.reading import read_header, read_volume
from tests.data_prep.readers.against_dcm2niix import agreement
from tests.data_prep.readers.dicom_files import Scan, compressed, image, item, save, save_series, side_file, tissue

THIN_THEN_THICK = (4, 4, 4, 4, 1.1, 7, 7, 7)  # as a head CT is often scanned
seeded = partial(settings, derandomize=True, deadline=None, database=None)
scans = st.builds(
    Scan,
    steps=st.one_of(
        st.builds(lambda step, count: (step,) * count, st.sampled_from([0.625, 2.5, 5]), st.integers(3, 8)),
        st.lists(st.sampled_from([2.0, 2.7, 3.6]), min_size=4, max_size=8).map(tuple),
        st.just(THIN_THEN_THICK),
    ),
    tilt=st.sampled_from([0, 0, -21.5, 7, 18.5]),
    turn=st.just((0, 0, 0)) | st.sampled_from([(90, 0, 0), (180, 0, 5), (10, 80, -20), (-100, 12, 170)]),
    spacing=st.sampled_from([(1.5, 2), (0.7, 0.7)]),
    scalings=st.lists(st.sampled_from([(1, -1024), (1, 0), (0.25, 3.5), (2, 0)]), min_size=1, max_size=3).map(tuple),
)


def saved(scan, enhanced, seed, folder):
    order = np.random.default_rng(seed).permutation(len(scan.positions))
    save(scan.enhanced(order), folder / "IM1") if enhanced else save_series(scan.classic(), folder, order)
    return folder


def assert_in_place(volume):
    places = volume.places(np.moveaxis(np.indices(volume.voxels.shape), 0, -1))
    np.testing.assert_allclose(volume.voxels, tissue(places), atol=1.1)  # rounded to a slope of up to 2


@pytest.mark.slow
@pytest.mark.parametrize("enhanced", [False, True])
@seeded(max_examples=20)
@given(scan=scans, seed=st.integers(0, 99))
@example(scan=Scan(THIN_THEN_THICK, tilt=18.5, turn=(180, 0, 0)), seed=0)
@example(scan=Scan(THIN_THEN_THICK, tilt=18.5, scalings=((1, -1024), (0.25, 3.5))), seed=0)
def test_every_voxel_has_its_true_place_and_the_value_that_dcm2niix_gives(tmp_path_factory, enhanced, scan, seed):
    folder = saved(scan, enhanced, seed, tmp_path_factory.mktemp("series"))
    volume, header = read_volume(folder, sides_matter=True), read_header(folder)
    assert_in_place(volume)
    corners = np.array([[0, 0, 0], [1.5, 2.25, 1.75], [-2, -2, -2], np.add(volume.voxels.shape, 1)])
    np.testing.assert_allclose(volume.indices(volume.places(corners)), corners, atol=1e-9)
    assert (header.shape, header.modality, header.uneven) == (volume.voxels.shape, "CT", len(set(scan.steps)) > 1)
    assert header.tilt == pytest.approx(abs(scan.tilt), abs=0.1)
    # By `tissue`, dcm2niix misplaces a series that is both tilted and turned, may shift a tilted one by a pixel,
    # and leaves an enhanced file's slices evenly spaced.
    if not (scan.tilt and any(scan.turn)):
        found = agreement(folder)
        assert found.value < 1e-3
        assert found.holds or scan.tilt or (enhanced and header.uneven)


def test_an_evened_volume_lies_on_its_affine(tmp_path):
    even = read_volume(saved(Scan((1, 1, 1, 2, 2, 2), turn=(180, 0, 0)), False, 0, tmp_path)).evened()
    assert even.uneven is None
    places = np.moveaxis(np.indices(even.voxels.shape), 0, -1) @ even.affine[:3, :3].T + even.affine[:3, 3]
    np.testing.assert_allclose(even.voxels, tissue(places), atol=5)


def test_rounded_positions_are_an_even_grid(tmp_path):
    assert read_volume(saved(Scan((0.62, 0.63) * 4), False, 0, tmp_path)).uneven is None


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize(
    ("steps", "missing"),
    [((3,) * 8, [1]), ((3,) * 8, [4]), ((3,) * 8, [7]), ((3,) * 8, [3, 5]), ((3,) * 2, []), (THIN_THEN_THICK, [4])],
)
@pytest.mark.parametrize("numbered", [True, False])
def test_missing_slices_are_refused_and_their_gap_named(tmp_path, enhanced, steps, missing, numbered):
    scan = Scan(steps if missing else (3, 6))  # the latter as if its slices had been numbered afresh
    kept = [number for number in range(len(scan.positions)) if number not in missing]
    slices = [scan.enhanced(kept)] if enhanced else [scan.classic()[number] for number in kept]
    for dataset in slices * (not numbered):
        dataset.walk(lambda holder, fact: fact.keyword.endswith("Number") and holder.pop(fact.tag))
    save_series(slices, tmp_path)
    between = r"frame \d of IM0000 and frame \d of IM0000" if enhanced else r"IM000\d and IM000\d"
    with pytest.raises(InputError, match=f"gap of .* mm between {between}"):
        read_volume(tmp_path)


def test_a_gap_is_named_by_its_neighbours(tmp_path):
    save_series(Scan().classic(), tmp_path)[4].unlink()
    with pytest.raises(InputError, match="gap of 6 mm between IM0003 and IM0005, where other slices are 3 mm apart"):
        read_volume(tmp_path)


@pytest.mark.parametrize(
    ("group", "keyword", "value", "cause"),
    [
        ("FrameContentSequence", "StackID", "2", "2 stacks"),
        ("PlaneOrientationSequence", "ImageOrientationPatient", [0, 1, 0, 0, 0, -1], "frame 4 of IM differ in"),
        ("PlaneOrientationSequence", "ImageOrientationPatient", [1, 0, 0, 1, 0, 0], "describes no plane"),
        ("PixelMeasuresSequence", "PixelSpacing", [1.5, 2.2], "frame 4 of IM differ in"),
        ("PixelMeasuresSequence", "PixelSpacing", None, "frame 4 of IM gives no pixel spacing"),
        ("PlanePositionSequence", "ImagePositionPatient", [-5, -12, 0], "frame 4 of IM lies 10 mm to the side"),
        ("PlanePositionSequence", "ImagePositionPatient", None, "frame 4 of IM gives no position"),
    ],
)
def test_a_frame_that_differs_is_named(tmp_path, group, keyword, value, cause):
    dataset = Scan().enhanced()
    setattr(dataset.PerFrameFunctionalGroupsSequence[3][group][0], keyword, value)
    with pytest.raises(InputError, match=cause):
        read_volume(save(dataset, tmp_path / "IM"))


def test_facts_that_all_frames_share_may_stand_once_and_frames_may_span_files(tmp_path):
    for name, order in (("a", [7, 0, 2, 4]), ("b", [1, 6, 5, 3])):
        dataset = Scan(turn=(10, 80, -20)).enhanced(order)
        for group in ("PlaneOrientationSequence", "PixelMeasuresSequence", "PixelValueTransformationSequence"):
            for own in dataset.PerFrameFunctionalGroupsSequence:
                dataset.SharedFunctionalGroupsSequence[0].add(own.pop(group))
        save(dataset, tmp_path / name)
    assert_in_place(read_volume(tmp_path))
    assert not is_series(tmp_path)


def test_two_volumes_in_one_file_and_frames_that_are_times_are_refused(tmp_path):
    twice, timed, miscounted = Scan().enhanced([*range(8), *range(8)]), Scan().enhanced(), Scan().enhanced()
    for number, own in enumerate(timed.PerFrameFunctionalGroupsSequence):
        own.FrameContentSequence[0].TemporalPositionIndex = 1 + number // 4
    miscounted.PerFrameFunctionalGroupsSequence.pop()
    film = image(np.stack([Scan().slice(0)[0]] * 5), FrameIncrementPointer=0x00181063, FrameTime=33)
    film.update({"PixelSpacing": [1, 1], "SpacingBetweenSlices": 1})
    for dataset, cause in (
        (twice, "frame 1 of IM and frame 9 of IM share a position"),
        (timed, "time series"),
        (miscounted, "holds 8 frames, but describes 7"),
        (film, "5 frames are times"),
    ):
        with pytest.raises(InputError, match=cause):
            read_volume(save(dataset, tmp_path / "IM"))


def test_older_files_of_many_frames_are_placed_only_if_they_say_how(tmp_path):
    scan = Scan((-3,) * 4, scalings=((1, 0),))
    plane = {"ImagePositionPatient": scan.positions[0].tolist(), "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    old = partial(image, np.stack([scan.slice(number)[0] for number in range(5)]), PixelSpacing=[1.5, 2])
    spect = old(ImageType=["DERIVED", "PRIMARY", "RECON TOMO"], DetectorInformationSequence=[item(**plane)])
    spect.SpacingBetweenSlices = -3
    for dataset in (spect, old(GridFrameOffsetVector=[0, -3, -6, -9, -12], **plane)):
        assert_in_place(read_volume(save(dataset, tmp_path / "IM"), sides_matter=True))
    assert read_volume(save(old(SpacingBetweenSlices=3), tmp_path / "IM")).spacing.tolist() == [2, 1.5, 3]
    with pytest.raises(InputError, match="no positions, so left and right are uncertain"):
        read_volume(tmp_path / "IM", sides_matter=True)
    with pytest.raises(InputError, match="no position"):
        read_volume(save(old(**plane), tmp_path / "IM"))


def test_whatever_lies_beside_the_slices_is_passed_over(tmp_path):
    slices = Scan().classic()
    save_series(slices, tmp_path)
    philips_private, siemens_private = "1.3.46.670589.11.0.0.12.2", "1.3.12.2.1107.5.9.1"
    kinds = (uid.RawDataStorage, uid.MediaStorageDirectoryStorage, uid.XRayRadiationDoseSRStorage)
    for number, kind in enumerate((*kinds, philips_private, siemens_private)):
        assert kind_of(save(side_file(kind), tmp_path / f"XX_{number}.dcm")) is None
    save(image(np.ones((4, 4), np.uint8), uid.SecondaryCaptureImageStorage), tmp_path / "dose")
    save(image(np.ones((4, 4), np.int16), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), tmp_path / "scout")
    for name in ("DICOMDIR", "LOCKFILE", "._IM0001", "notes.txt"):
        (tmp_path / name).write_text("")
    assert is_series(tmp_path)
    assert_in_place(read_volume(tmp_path))


def test_two_series_in_a_folder_are_listed(tmp_path):
    slices = Scan().classic()
    for number, dataset in enumerate(slices):
        dataset.SeriesInstanceUID, dataset.SeriesDescription = [("1.2", "T1"), ("1.3", "FLAIR")][number % 2]
    save_series(slices, tmp_path)
    with pytest.raises(InputError, match=r"2 series(?=.*'T1')(?=.*'FLAIR')"):
        read_volume(tmp_path)


def unsigned(encode):
    return lambda frame: encode(frame.view(np.uint16))


CODECS = {
    uid.JPEGLosslessSV1: unsigned(partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=16)),
    uid.JPEGLSLossless: unsigned(imagecodecs.jpegls_encode),
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="J2K", reversible=True),
}
OTHER_SYNTAXES = [uid.RLELossless, uid.DeflatedExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def encoded(dataset, syntax):
    if syntax in CODECS:
        return compressed(dataset, syntax, CODECS[syntax])
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize("syntax", [*CODECS, *OTHER_SYNTAXES], ids=lambda syntax: syntax.keyword)
def test_compression_changes_nothing_and_hides_no_truncation(tmp_path, enhanced, syntax):
    scan = Scan((3,) * 3, shape=(32, 32))
    slices = [scan.enhanced([2, 0, 3, 1])] if enhanced else scan.classic()
    last = save_series([encoded(dataset, syntax) for dataset in slices], tmp_path)[-1]
    assert_in_place(read_volume(tmp_path))
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_volume(tmp_path)


def test_slices_without_a_preamble_are_read(tmp_path):
    for number, dataset in enumerate(Scan().classic()):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"1.2.{number}", implicit_vr=True, little_endian=True)
    assert_in_place(read_volume(tmp_path))


@pytest.mark.parametrize("kept", [0, 100, 140, 180, 400, 700, -100])
def test_a_truncated_last_slice_is_named_though_it_leaves_no_gap(tmp_path, kept):
    damaged = save_series(Scan().classic(), tmp_path)[-1]
    damaged.write_bytes(damaged.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{damaged.name}.*truncated"):
        read_volume(tmp_path)


@pytest.mark.parametrize(("scalings", "expected"), [(((1, -1024),), -3024), (((1, 0), (2, 0)), -4000)])
@pytest.mark.parametrize(("representation", "written"), [("SS", -2000), ("US", 63536)])
def test_padding_is_declared_in_real_units(tmp_path, scalings, expected, representation, written):
    slices = Scan(scalings=scalings).classic()
    for dataset in slices:
        dataset.PixelData = np.int16(-2000).tobytes() + dataset.PixelData[2:]
        dataset.add_new("PixelPaddingValue", representation, written)
    save_series(slices, tmp_path)
    volume = read_volume(tmp_path)
    assert volume.padding == (expected, expected)
    assert (volume.voxels == expected).sum() == len(slices)


def test_a_value_beyond_sixteen_bits_is_kept(tmp_path):
    slices = Scan().classic()
    slices[5].RescaleIntercept = 40000
    save_series(slices, tmp_path)
    expected = np.stack([dataset.pixel_array + float(dataset.RescaleIntercept) for dataset in slices]).T[::-1, ::-1]
    np.testing.assert_array_equal(read_volume(tmp_path).voxels, expected)


def test_a_header_that_claims_a_huge_volume_is_refused_with_the_limit(tmp_path):
    with pytest.raises(InputError, match="the limit is"):
        read_volume(save(image(np.ones((2, 9, 9), np.int16), NumberOfFrames=10**9), tmp_path / "IM"))
