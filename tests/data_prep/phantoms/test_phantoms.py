import numpy as np
import pytest

from data_prep.audit.findings import audit
from data_prep.phantoms import write_endoscopy_cohort
from tests.data_prep.making import prepared


@pytest.mark.slow
def test_the_sinus_phantoms_pass_the_audit_and_show_their_anomalies(sinuses):
    cohort = sinuses[2]
    anomalous = (cohort.samples["label"] == "anomaly").to_numpy()
    assert audit(cohort).findings == []
    assert (anomalous.sum(), len(anomalous)) == (4, 12)
    inside = cohort.pixels[:, 0, 4:12, 4:12, 4:12].mean(axis=(1, 2, 3))
    assert inside[anomalous].mean() > inside[~anomalous].mean()


def test_the_endoscopy_phantoms_pass_the_audit_and_are_marked_in_their_field_of_view(tmp_path):
    cohort = prepared(tmp_path, positive=None, **write_endoscopy_cohort(tmp_path, patients=18, seed=0))
    assert audit(cohort).findings == []
    marked = np.array([bool(boxes) for boxes in cohort.lesions])
    assert set(cohort.samples["label"][marked]) == {"polyp", "papilloma"}
    assert cohort.samples["patient"].value_counts().min() > 1
    assert cohort.pixels[:, :, 0, 0].mean() < 5
    assert all(cohort.pixels[row, 0][cohort.lesion_mask(row)].mean() > 40 for row in np.flatnonzero(marked))
