"""From files on different grids to predictions and Grad-CAM maps, in this process."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from tests.channel_phantoms import GRIDS, write_phantoms
from tests.data_prep.making import prepared
from tests.trainables.tiny_fits import CONTRASTIVE, request_for, volume_fit
from trainables.inference import prediction
from trainables.inference.gradcam import find_layer
from trainables.networks.resnet3d import ResNet3d
from trainables.training.fit import run_fit

HELD_OUT = 16


@pytest.mark.slow
def test_a_label_that_needs_both_channels_is_learnt_from_both_and_from_neither_alone(tmp_path):
    options = {"channels": list(GRIDS), "size": [16, 16, 8], "spacing": [1, 1, 2], "intensity": {"window": [0, 1000]}}
    cohort = prepared(tmp_path, write_phantoms(tmp_path, 48), **options)
    labels = (cohort.samples["label"] == "b").to_numpy(int)
    chosen = CONTRASTIVE | {"loss": "ce", "epochs": 10, "lr": 1e-2, "augment": True, "symmetries": "all"}
    request = request_for("contrastive", chosen, labels, HELD_OUT, proportions=cohort.preprocessing.proportions)
    both = run_fit(replace(request, keep_model=True), cohort.pixels)
    assert roc_auc_score(labels[-HELD_OUT:], both.probabilities[:, 1]) > 0.95
    assert both.gradcam.shape == (HELD_OUT, 8, 4, 2)
    for hidden in (0, 1):
        pixels = np.array(cohort.pixels[-HELD_OUT:])
        pixels[:, hidden] = 0
        alone = prediction.predict(request.recipe, chosen, 2, both.weights, pixels).probabilities
        assert roc_auc_score(labels[-HELD_OUT:], alone[:, 1]) < 0.8


def test_a_voxels_proportions_reach_the_augmentation():
    request, pixels = volume_fit({"augment": True, "epochs": 1}, count=12)
    assert run_fit(request, pixels).curve != run_fit(replace(request, proportions=(1, 1, 3)), pixels).curve


@pytest.mark.parametrize("shape", [(2, 32, 32, 8), (3, 40, 40, 20), (2, 64, 64, 4), (2, 9, 20, 13)])
def test_the_network_takes_any_channels_and_shape_in_either_precision_and_has_a_map(shape):
    torch.manual_seed(0)
    network, volumes = ResNet3d(shape, 10, 4).eval(), torch.randn(2, *shape)
    with torch.no_grad():
        exact = network(volumes)
        with torch.autocast("cpu", torch.bfloat16):
            assert (network(volumes) - exact).norm() < 0.03 * exact.norm()
    assert find_layer(network, volumes[:1]) is not None
