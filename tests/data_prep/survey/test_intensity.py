import numpy as np

from data_prep.survey.intensity import intensity_for
from data_prep.survey.measures import Measures
from tests.data_prep.making import save_nifti


def test_a_proposed_window_keeps_a_small_bright_lesion_and_names_ct_that_is_unsigned(tmp_path):
    scan = np.pad(np.full((16, 16, 16), 40, np.int16), 4, constant_values=-1000)
    scan[10:12, 10:12, 10:12] = 250
    files = {row: save_nifti(tmp_path / f"{row}.nii", scan + 1024 * (row == 4)) for row in range(5)}
    measures = Measures(files, outliers := {})
    assert intensity_for(measures, measures.values({}, None))[0] == {"window": [-1000, 400]}
    assert list(outliers) == [4]
