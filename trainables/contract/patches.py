"""Where a training image's patches lie: around a marked lesion, or else inside the field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_DARK = 20  # of 255, in the brightest channel: the endoscope's border
_LIT_ENOUGH = 0.98
_TRIES = 48
_PROBES = 10  # along each edge of a patch


@dataclass(frozen=True)
class Patches:
    size: int
    per_image: int = 4

    def corner(self, image: np.ndarray, lesions: Sequence[Sequence[float]], rng: np.random.Generator) -> np.ndarray:
        """Draw the top left (y, x) of a whole patch of a uint8 (3, y, x) image."""
        last = np.array(image.shape[1:]) - self.size
        if len(lesions) == 0:
            return self._in_field_of_view(image, last, rng)
        x_min, y_min, x_max, y_max = lesions[int(rng.integers(len(lesions)))]
        low, high = np.array([y_min, x_min]), np.array([y_max, x_max])
        # A small lesion stays whole, and a large one fills the patch; either way its centre stays in the middle half.
        play = np.minimum(np.abs(self.size - (high - low)) / 2, self.size / 4)
        corner = (low + high - self.size) / 2 + rng.uniform(-play, play)
        return np.clip(np.rint(corner).astype(int), 0, last)

    def _in_field_of_view(self, image: np.ndarray, last: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        corners = rng.integers(0, last + 1, (_TRIES, 2))
        ys, xs = corners.T[:, :, None] + np.linspace(0, self.size - 1, _PROBES).astype(int)
        shares = (image[:, ys[:, :, None], xs[:, None, :]].max(axis=0) > _DARK).mean(axis=(1, 2))
        return corners[np.argmax(np.minimum(shares, _LIT_ENOUGH))]
