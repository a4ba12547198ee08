"""How an inner fit's held-out predictions moved as it trained. No torch here, so that a driver need not import it."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Trace:
    """Of the fit's first network, without flips. It holds no score, as a fit has no held-out label."""

    losses: np.ndarray  # the training loss of each epoch so far, stage after stage
    epochs: np.ndarray  # after which the held-out rows were predicted, counted in the same way, from 1
    logits: np.ndarray  # float32 (epochs, held-out rows, classes), group after group

    def to_bytes(self) -> bytes:
        np.savez(buffer := io.BytesIO(), losses=self.losses, epochs=self.epochs, logits=self.logits)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**arrays)
