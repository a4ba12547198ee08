import nibabel
import numpy as np
import pytest

from data_prep.errors import InputError
from tests.data_prep.making import TEMPLATE, prepare_heads, save_nifti


def test_a_label_image_gives_the_boxes_around_its_values(tmp_path):
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[2:12, 3:15, 4:16] = 5
    save_nifti(tmp_path / "labels.nii", labels, nibabel.affines.from_matvec(4 * np.eye(3), (-52, 18, -80)))
    options = {"region_image": "labels.nii", "regions": {"left": {"label": 5}}}
    cohort = prepare_heads(tmp_path, {"h": TEMPLATE}, **options)
    box = cohort.preprocessing.regions["left"]
    assert (box.min, box.max) == ((-46, 28, -66), (-6, 76, -18))
    assert (cohort.folder / "regions.nii.gz").is_file()
    with pytest.raises(InputError, match=r"label 4, but the region image holds \[0, 5\]"):
        prepare_heads(tmp_path, {"h": TEMPLATE}, **options | {"regions": {"left": {"label": 4}}})


def test_a_box_off_the_template_is_refused(tmp_path):
    with pytest.raises(InputError, match="'far' lies mostly outside the template"):
        prepare_heads(tmp_path, {"h": TEMPLATE}, regions={"far": {"min": [200, 0, 0], "max": [240, 40, 40]}})
