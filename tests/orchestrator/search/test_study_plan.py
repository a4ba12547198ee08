import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.data_prep.audit.copying import memorised, plant
from tests.data_prep.making import picture


@pytest.mark.slow
def test_copies_under_new_ids_with_random_labels_score_chance_unless_ignored(tmp_path):
    pictures = [picture(seed).resize((192, 144)) for seed in range(30)]
    study, families = plant(pictures, tmp_path, np.random.default_rng(0))
    labels, scores, split = memorised(study, families, "group")
    assert split == 0
    assert abs(roc_auc_score(labels, scores) - 0.5) < 0.2
    labels, scores, split = memorised(study, families, "ignore")
    assert split > 25
    assert roc_auc_score(labels, scores) > 0.75
