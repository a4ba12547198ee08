"""The contract of a linear head on frozen features, on the manifest's columns, or on both. It imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from trainables.contract.request import SettingValues
from trainables.contract.settings import RecipeSettings, setting

if TYPE_CHECKING:
    from torch import Tensor, nn

    from trainables.contract.recipe import Task


@dataclass(frozen=True, kw_only=True)
class LinearSettings(RecipeSettings):
    """What every linear recipe has. Subclass it to add the encoder's settings."""

    default_ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "strength": {"choice": [0.01, 0.03, 0.1, 0.3, 1.0, 3.0]}
    }

    columns: tuple[str, ...] = ()
    strength: float = setting(0.1, ge=1e-6, le=1e6)  # of the penalty on the head's weights

    def encoder_settings(self) -> SettingValues | None:
        """The settings that decide a sample's features, or None where there is no encoder."""
        of_head = {field.name for field in fields(LinearSettings)}
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in of_head}

    def describe(self) -> list[str]:
        return ["Features came from a frozen encoder defined by the authors' own code.", *self.describe_head()]

    def describe_head(self) -> list[str]:
        """What is done with the features and the columns."""
        features = self.encoder_settings() is not None
        sentences = {
            "Features were standardised by the training rows' means and variances.": features,
            "The classifier also read the variables {columns}.": features and bool(self.columns),
            "Numeric variables were standardised, with outlying values drawn in, and categorical ones were one-hot "
            "encoded. Missing numbers were imputed and flagged. Each of these steps was learnt from the training "
            "rows alone.": bool(self.columns),
            "The classifier was a logistic regression (scikit-learn) with an L2 penalty of strength {strength}.": True,
        }
        return [sentence for sentence, holds in sentences.items() if holds]


class Encoded(NamedTuple):
    """What a frozen encoder returns."""

    features: "Tensor"  # (samples, features)
    places: "Tensor | None" = None  # (samples, ...): a small array a sample, from which `heat_maps` works


class LinearRecipe(ABC):
    """Subclass this: define `encoder`, and `heat_maps` to show where the head looked."""

    Settings: ClassVar[type[LinearSettings]] = LinearSettings

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def encoder(self, task: "Task") -> "nn.Module":
        """A module from samples in [-1, 1] to `Encoded`, or to features alone. It is never trained."""

    def heat_maps(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """Coarse maps (samples, *edges), given the head's weights (samples, features) for each predicted class.

        By default `places` is a feature map (samples, features, *edges), whose mean over the edges is the features.
        """
        return np.einsum("nf...,nf->n...", places, weights)
