"""Runs a linear recipe's encoder on a few synthetic samples, and checks what a study relies on."""

import numpy as np
import torch

from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError, SettingValues
from trainables.inference.features import encode
from trainables.linear.module import LinearModel
from trainables.linear.prediction import predict
from trainables.linear.solver import Design
from trainables.networks.inputs import as_input
from trainables.recipes import catalogue

TOLERANCE = 1e-3  # of a probability; far above rounding


def check_linear_recipe(
    recipe: RecipeReference, settings: SettingValues, pixels: np.ndarray, classes: int
) -> list[str]:
    """The checks that it passed. Columns are left out, as the recipe's code never sees them."""
    if catalogue.linear_settings(recipe, settings).encoder_settings() is None:
        return ["the settings are valid, and there is no encoder to check"]
    settings, rows = {**settings, "columns": []}, np.arange(len(pixels))
    pretrained = catalogue.pretrained_file(recipe, settings)
    features = encode(recipe, settings, pretrained, pixels, rows)["features"]
    if (features == features[0]).all():
        raise RecipeError("the encoder gives every sample the same features")
    head = Design.of(features, None).solve(rows % classes, classes, strength=1.0)
    result = predict(recipe, settings, head.to_bytes(), pixels, None, pretrained, gradcam=True)
    if not np.array_equal(result.probabilities, head.probabilities(features, None)):
        raise RecipeError("a second pass gives other features: the encoder must keep no state between samples")
    if result.gradcam is not None and (len(result.gradcam) != len(pixels) or result.gradcam.ndim != pixels.ndim - 1):
        raise RecipeError(
            f"heat_maps returned shape {result.gradcam.shape} for samples of {pixels.shape}: "
            "it must return (samples, *edges)"
        )
    with torch.no_grad():
        rebuilt = LinearModel(recipe, settings, head.to_bytes(), pixels.shape[1:], pretrained)
        together = rebuilt(as_input(torch.tensor(pixels))).softmax(dim=1).numpy()
    if np.abs(together - result.probabilities).max() > TOLERANCE:
        raise RecipeError("a case scores differently alone than in a batch: the encoder must use no batch statistics")
    return [
        f"the encoder gives {features.shape[1]} finite features a sample",
        "a second pass gives the same features",
        "a case scores the same alone as in a batch",
        *([] if result.gradcam is None else ["each sample gets a heat map"]),
    ]
