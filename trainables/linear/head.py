"""A solved linear head, and its bytes. NumPy alone."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import safetensors.numpy

from trainables.contract.request import RecipeError
from trainables.linear.columns import ColumnEncoding

LEAST_LOG = -600.0  # float64 ends near e**-745


def joined_inputs(features: np.ndarray | None, cells: np.ndarray | None, columns: ColumnEncoding | None) -> np.ndarray:
    """What a head reads, in float64: the features as they are, then the encoded columns."""
    parts = [] if features is None else [features]
    parts += [columns.inputs(cells)] if columns and cells is not None else []
    return np.ascontiguousarray(np.hstack(parts, dtype=np.float64))


@dataclass(frozen=True)
class Head:
    weight: np.ndarray  # (classes, inputs), with the inputs' centring and scaling folded in
    bias: np.ndarray
    columns: ColumnEncoding | None

    @property
    def features(self) -> int:
        """How many of its inputs come from an encoder."""
        return int(self.weight.shape[1]) - (self.columns.width if self.columns else 0)

    def probabilities(self, features: np.ndarray | None, cells: np.ndarray | None) -> np.ndarray:
        inputs = joined_inputs(features, cells, self.columns)
        # Not a matrix product, whose last bits depend on how many rows it is given.
        logits = np.stack([(inputs * weight).sum(axis=1) for weight in self.weight], axis=1) + self.bias
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), LEAST_LOG))
        return odds / odds.sum(axis=1, keepdims=True)

    def to_bytes(self) -> bytes:
        columns = {f"columns.{name}": array for name, array in vars(self.columns).items()} if self.columns else {}
        arrays = {"weight": self.weight, "bias": self.bias, **columns}
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(content)
            encoded = [arrays[f"columns.{one.name}"] for one in fields(ColumnEncoding) if "columns.numeric" in arrays]
            return cls(arrays["weight"], arrays["bias"], ColumnEncoding(*encoded) if encoded else None)
        except (safetensors.SafetensorError, KeyError) as error:
            raise RecipeError(f"the saved weights are damaged, or not a linear head's: {str(error)[:300]}") from error
