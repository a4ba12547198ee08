"""Where the pixels of a picture's sample lie. Pairs are in Pillow's order: x, then y."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Frame:
    origin: np.ndarray  # the sample's top left corner, in the picture's pixels
    step: np.ndarray  # the picture's pixels to one of the sample's
    size: np.ndarray

    @classmethod
    def around(cls, centre: np.ndarray, step: np.ndarray, size: np.ndarray) -> "Frame":
        origin = centre - size * step / 2
        return cls(np.where(step == 1, np.floor(origin + 0.5), origin), step, size)  # whole pixels need no blur

    @classmethod
    def holding(cls, picture: np.ndarray, filled: np.ndarray, size: np.ndarray) -> "Frame":
        """The whole of a picture of that size, in the middle `filled` pixels."""
        step = picture / filled
        return cls(-((size - filled) // 2) * step, step, size)

    def scaled(self, factor: np.ndarray) -> "Frame":
        """The same view of a picture with more or fewer pixels."""
        return Frame(self.origin * factor, self.step * factor, self.size)

    def place(self, box: np.ndarray) -> np.ndarray:
        """Two corners in the picture's pixels, in the sample's."""
        return (box - np.tile(self.origin, 2)) / np.tile(self.step, 2)

    def seen(self, picture: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The box of the sample that the picture fills, and the same box in the picture."""
        whole = self.place(np.array([0, 0, *picture]))
        filled = np.clip([*np.ceil(whole[:2] - 1e-6), *np.floor(whole[2:] + 1e-6)], 0, np.tile(self.size, 2))
        return filled.astype(int), np.clip(filled * np.tile(self.step, 2) + np.tile(self.origin, 2), 0, picture * 2)

    def cut(self, image: Image.Image, resampling: Image.Resampling) -> np.ndarray:
        """In one anti-aliased resampling. What lies outside the picture is black."""
        filled, source = self.seen(image.size)
        sample = Image.new(image.mode, tuple(self.size.tolist()))
        if (size := filled[2:] - filled[:2]).min() > 0:
            sample.paste(image.resize(size.tolist(), resampling, tuple(source.tolist())), tuple(filled[:2].tolist()))
        return np.asarray(sample)
