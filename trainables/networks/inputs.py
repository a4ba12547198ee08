"""The way from stored pixels to a network's input."""

import numpy as np
import torch
from torch import Tensor

from trainables.devices import hardware


def as_input(stored: Tensor) -> Tensor:
    """Stored pixels as float32 in [-1, 1]."""
    return stored.float().div_(127.5).sub_(1) if stored.dtype == torch.uint8 else stored.float()


def read(pixels: np.ndarray, rows: np.ndarray) -> Tensor:
    """A copy of some rows of the mapped file, on the device."""
    return hardware.send(np.ascontiguousarray(pixels[rows]), hardware.device())
