"""Predictions, embeddings and heat maps of a linear head: one path for a fit's held-out rows and for a saved model."""

from collections.abc import Sequence

import numpy as np

from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import Diverged, FitResult, RecipeError, SettingValues
from trainables.linear.cells import GAP, is_word, read_cells
from trainables.linear.head import Head
from trainables.recipes import catalogue

FLOAT16_MOST = 65504
FEWEST_STRANGERS = 5  # fewer rows than this may all be of rare categories


def predict(
    recipe: RecipeReference,
    settings: SettingValues,
    weights: bytes,
    pixels: np.ndarray | None,
    cells: np.ndarray | None,
    pretrained: WeightsFile | None,
    *,
    gradcam: bool = False,
    row_names: Sequence[str] = (),
) -> FitResult:
    """Predict from a fit's saved head, as that fit did. `cells` is text, (rows, the settings' columns)."""
    head, chosen = Head.from_bytes(weights), catalogue.linear_settings(recipe, settings)
    read = checked_cells(head, chosen.columns, cells, row_names)
    if chosen.encoder_settings() is None:
        return results(recipe, settings, head, None, read, None)
    from trainables.inference.features import encode  # with torch, which a table does not need

    if pixels is None:
        raise RecipeError("this model reads images, and was given none")
    chosen.check_data(pixels.shape[1:])
    encoded = encode(recipe, settings, pretrained, pixels, np.arange(len(pixels)))
    if (found := encoded["features"].shape[1]) != head.features:
        raise RecipeError(f"the saved head reads {head.features} features, but the encoder gives {found}")
    return results(recipe, settings, head, encoded["features"], read, encoded.get("places") if gradcam else None)


def checked_cells(
    head: Head, columns: Sequence[str], texts: np.ndarray | None, row_names: Sequence[str] = ()
) -> np.ndarray | None:
    """New text as cells, if it is of the kinds that the head was trained on."""
    if head.columns is None:
        return None
    if texts is None or texts.shape[1:] != (len(columns),):
        raise RecipeError(f"this model needs a row for each sample with the columns {', '.join(columns)}")
    cells, encoding = read_cells(texts), head.columns

    def found(row: int, column: int) -> str:
        place = row_names[row] if len(row_names) else f"sample number {row + 1}"
        return f"the column {columns[column]!r} has {str(texts[row, column])!r} for {place}"

    for row, place in np.argwhere(is_word(cells[:, encoding.numeric]))[:1]:
        raise RecipeError(
            f"{found(row, encoding.numeric[place])}, but the model learnt it as a number, or as yes and no. "
            "Write that alone, or leave the cell empty if it is not known"
        )
    for column in np.setdiff1d(encoding.flag_column, encoding.numeric):
        names = cells["name"][:, column]
        given, known = np.flatnonzero(names != GAP), encoding.flag_name[encoding.flag_column == column]
        if len(given) >= FEWEST_STRANGERS and known.any() and not np.isin(names[given], known).any():
            raise RecipeError(
                f"{found(given[0], column)}, and none of its values is a category that the model learnt. "
                "Spell them as the study's manifest did, or leave the cells empty if they are truly new"
            )
    return cells


def results(
    recipe: RecipeReference,
    settings: SettingValues,
    head: Head,
    features: np.ndarray | None,
    cells: np.ndarray | None,
    places: np.ndarray | None,
) -> FitResult:
    """Final predictions: with embeddings where there are features, and with maps where there are places."""
    probabilities = head.probabilities(features, cells)
    if not np.isfinite(probabilities).all():
        raise Diverged("the predictions are not finite")
    if features is None:
        return FitResult(probabilities, [])
    maps = None
    if places is not None and places.size:
        for_class = (head.weight - head.weight.mean(axis=0))[:, : head.features].astype(np.float32)
        maps = _heat_maps(recipe, settings, places, for_class[probabilities.argmax(axis=1)])
    embeddings = features.clip(-FLOAT16_MOST, FLOAT16_MOST).astype(np.float16)
    return FitResult(probabilities, [], embeddings=embeddings, gradcam=maps)


def _heat_maps(
    recipe: RecipeReference, settings: SettingValues, places: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """As Grad-CAM's are: what speaks for the predicted class, as a share of its peak."""
    signed = catalogue.load_linear_recipe(recipe, settings).heat_maps(places.astype(np.float32), weights)
    if signed is None:
        return None
    maps = np.maximum(signed, 0)
    return (maps / maps.max(axis=tuple(range(1, maps.ndim)), keepdims=True).clip(min=1e-30)).astype(np.float16)
