"""Synthetic DICOM, written from the standard with pydicom alone."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

SERIES, STUDY = "1.2.826.0.1.3680043.8.498.1", "1.2.826.0.1.3680043.8.498.2"


def item(**facts):
    dataset = Dataset()
    dataset.update(facts)
    return dataset


def image(values, kind=uid.CTImageStorage, photometric="MONOCHROME2", bits=None, **facts):
    dataset = item(SOPClassUID=kind, Modality="CT", StudyInstanceUID=STUDY, SeriesInstanceUID=SERIES, SeriesNumber=1)
    dataset.set_pixel_data(np.ascontiguousarray(values), photometric, bits or 8 * values.itemsize)
    dataset.update(facts)
    return dataset


def side_file(kind):
    dataset = item(SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID=SERIES)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def compressed(dataset, syntax, encode):
    frames = dataset.pixel_array.reshape(dataset.get("NumberOfFrames", 1), dataset.Rows, dataset.Columns)
    dataset.PixelData = encapsulate([bytes(encode(frame)) for frame in frames])
    dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def tissue(ras):
    """A smooth value for each place in mm, with no symmetry, so that a voxel's value tells where it belongs."""
    return 400 * np.sin(ras @ np.array([[0.11, 0.02, -0.05], [0.03, 0.09, 0.04], [-0.04, 0.05, 0.1]]) + [1, 2, 3]).sum(
        -1
    )


@dataclass
class Scan:
    """Slices through `tissue`. Its lengths are in LPS mm."""

    steps: tuple = (3,) * 7
    tilt: float = 0  # degrees
    turn: tuple = (0, 0, 0)
    spacing: tuple = (1.5, 2)
    scalings: tuple = ((1, -1024),)
    shape: tuple = (20, 18)

    def __post_init__(self):
        pose = Rotation.from_euler("xyz", self.turn, degrees=True)
        self.directions = (pose * Rotation.from_euler("x", self.tilt, degrees=True)).apply(np.eye(3)[:2]).round(7)
        self.positions = (pose.apply([[-15, -12, z - 9] for z in np.cumsum([0, *self.steps])])).round(4)

    def slice(self, number):
        """Its stored values, and its facts in the groups of an enhanced file."""
        rows, columns = np.indices(self.shape)[..., None]
        along_row, down_column = self.directions
        lps = self.positions[number] + rows * self.spacing[0] * down_column + columns * self.spacing[1] * along_row
        slope, intercept = self.scalings[number % len(self.scalings)]
        return np.rint((tissue(lps * [-1, -1, 1]) - intercept) / slope).astype(np.int16), {
            "PlanePositionSequence": {"ImagePositionPatient": self.positions[number].tolist()},
            "PlaneOrientationSequence": {"ImageOrientationPatient": self.directions.ravel().tolist()},
            "PixelMeasuresSequence": {"PixelSpacing": list(self.spacing), "SliceThickness": min(self.steps)},
            "PixelValueTransformationSequence": {"RescaleSlope": slope, "RescaleIntercept": intercept},
        }

    def classic(self):
        slices = []
        for number in range(len(self.positions)):
            values, groups = self.slice(number)
            facts = {keyword: value for group in groups.values() for keyword, value in group.items()}
            slices.append(image(values, InstanceNumber=number + 1, GantryDetectorTilt=self.tilt, **facts))
        return slices

    def enhanced(self, order=None):
        order = range(len(self.positions)) if order is None else [int(number) for number in order]
        values, groups = zip(*map(self.slice, order), strict=True)
        dataset = image(np.stack(values), uid.EnhancedCTImageStorage, InstanceNumber=1, Manufacturer="Philips")
        for number, own in zip(order, groups, strict=True):
            own["FrameContentSequence"] = {
                "StackID": "1",
                "InStackPositionNumber": number + 1,
                "DimensionIndexValues": [1, number + 1],
            }
        dataset.SharedFunctionalGroupsSequence = [Dataset()]
        dataset.PerFrameFunctionalGroupsSequence = [
            item(**{group: [item(**facts)] for group, facts in own.items()}) for own in groups
        ]
        return dataset


def save_series(slices, folder, order=None):
    """Under names with no ending."""
    names = range(len(slices)) if order is None else order
    return [save(dataset, folder / f"IM{name:04}") for name, dataset in zip(names, slices, strict=True)]
