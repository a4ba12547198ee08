"""Small synthetic cohorts and requests."""

from dataclasses import replace

import numpy as np
from hypothesis import HealthCheck, settings

from trainables.contract.references import RecipeReference
from trainables.contract.request import FitRequest

quick = settings(
    derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
CONTRASTIVE = {"depth": 10, "width": 4, "epochs": 2, "batch_size": 8, "lr": 3e-3}
CURRICULUM = {"model": "test_resnet", "pretrained": False, "patch_size": 16, "patch_epochs": 1, "epochs": 2}
CURRICULUM["finetune"] = "head-by-epochs"


def planted(count, shape, classes=2, lesion=4, seed=0):
    """Noise; every class but 0 has a bright square or cube. Returns read-only pixels, labels and lesions' corners."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    pixels = rng.normal(-0.3, 0.1, (count, *shape))
    corners = rng.integers(0, np.array(shape[1:]) - lesion + 1, (count, len(shape) - 1))
    for sample, label, corner in zip(pixels, labels, corners, strict=True):
        if label:
            sample[(slice(None), *(slice(c, c + lesion) for c in corner))] = 1 if label == 1 else -1
    pixels = pixels.clip(-1, 1)
    pixels = pixels.astype(np.float16) if len(shape) == 4 else ((pixels + 1) * 127.5).astype(np.uint8)
    pixels.flags.writeable = False
    return pixels, labels, corners


def request_for(recipe, chosen, labels, /, held_out=8, **changes):
    rows = np.arange(len(labels))
    train, groups = rows[:-held_out], np.array_split(rows[-held_out:], 2)
    classes = int(labels.max()) + 1
    recipe = RecipeReference.parse(str(recipe))
    request = FitRequest(recipe, chosen, 1.0, "float32", 7, classes, train, labels[train], [[]] * len(train), groups)
    return replace(request, **{"lineage": "tiny", **changes})


def volume_fit(chosen=(), count=24, classes=2, **changes):
    pixels, labels, _ = planted(count, (1, 12, 12, 12), classes)
    return request_for("contrastive", CONTRASTIVE | dict(chosen), labels, **changes), pixels


def image_fit(chosen=(), count=14, **changes):
    pixels, labels, _ = planted(count, (3, 32, 32), lesion=8)
    return request_for("curriculum", CURRICULUM | dict(chosen), labels, **changes), pixels


def assert_identical(one, other):
    np.testing.assert_array_equal(one.probabilities, other.probabilities)
    assert one.curve == other.curve
    assert (one.weights, one.part_weights) == (other.weights, other.part_weights)
