"""A fit's training rows, addressed by position."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from trainables.contract.patches import Patches
from trainables.contract.request import FitRequest
from trainables.devices import hardware
from trainables.networks.inputs import as_input, read

_RESIDENT_SHARE = 0.1  # of the GPU memory that the fit may use
_UPLOAD_ROWS = 64


class TrainingSet:
    """On a CPU, batches come straight from the mapped file, so workers share one copy of it."""

    def __init__(self, request: FitRequest, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self._rows = np.asarray(request.train)
        self._lesions = request.lesions
        self.device = hardware.device()
        self.labels = np.asarray(request.labels, dtype=np.int64)
        self.labelled = np.ones(len(self), bool) if request.labelled is None else request.labelled
        self.sample_shape = pixels.shape[1:]
        counts = np.bincount(self.labels, minlength=request.classes)
        weights = np.where(counts > 0, len(self) / np.count_nonzero(counts) / np.maximum(counts, 1), 0)
        self.class_weights = hardware.send(weights.astype(np.float32), self.device)
        self._resident = self._upload() if self._fits_on_device() else None

    def __len__(self) -> int:
        return len(self._rows)

    def samples(self, positions: np.ndarray) -> Tensor:
        if self._resident is None:
            return as_input(read(self._pixels, self._rows[positions]))
        return as_input(self._resident[hardware.send(positions, self.device)])

    def patches(self, positions: np.ndarray, patches: Patches, rng: np.random.Generator) -> Tensor:
        """One newly drawn patch of each image."""
        cut = []
        for position in positions:
            image = self._pixels[self._rows[position]]
            y, x = patches.corner(image, self._lesions[position] if len(self._lesions) else [], rng)
            cut.append(image[:, y : y + patches.size, x : x + patches.size])
        return as_input(hardware.send(np.stack(cut), self.device))

    def in_order(self, chunk: int) -> Iterator[Tensor]:
        for start in range(0, len(self), chunk):
            yield self.samples(np.arange(start, min(start + chunk, len(self))))

    def _fits_on_device(self) -> bool:
        if self.device.type == "cpu":
            return False
        return len(self) * self._pixels[0].nbytes <= _RESIDENT_SHARE * hardware.usable_gpu_bytes()

    def _upload(self) -> Tensor:
        dtype = getattr(torch, self._pixels.dtype.name)
        resident = torch.empty((len(self), *self.sample_shape), dtype=dtype, device=self.device)
        for start in range(0, len(self), _UPLOAD_ROWS):
            resident[start : start + _UPLOAD_ROWS] = read(self._pixels, self._rows[start : start + _UPLOAD_ROWS])
        return resident
