"""A saved linear model as a plain torch module."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import RecipeError, SettingValues
from trainables.inference.features import frozen_encoder
from trainables.linear.head import Head
from trainables.linear.prediction import checked_cells
from trainables.recipes import catalogue


class LinearModel(nn.Module):
    """From samples in [-1, 1], encoded columns or both, to logits. `encoder` is None for a table."""

    def __init__(
        self,
        recipe: RecipeReference,
        settings: SettingValues,
        weights: bytes,
        sample_shape: tuple[int, ...],
        pretrained: WeightsFile | None,
    ) -> None:
        super().__init__()
        chosen, self._solved = catalogue.linear_settings(recipe, settings), Head.from_bytes(weights)
        self.columns = list(chosen.columns)
        has_encoder = chosen.encoder_settings() is not None
        self.encoder = frozen_encoder(recipe, settings, pretrained, sample_shape).cpu() if has_encoder else None
        classes, inputs = self._solved.weight.shape
        self.head = nn.utils.skip_init(nn.Linear, inputs, classes)
        self.head.load_state_dict(
            {"weight": torch.tensor(self._solved.weight), "bias": torch.tensor(self._solved.bias)}
        )
        self.eval()

    def encode_columns(self, cells: ArrayLike) -> Tensor:
        """Rows of text or numbers, in the order of `columns`, as `forward` takes them."""
        given = np.asarray(cells, object)
        read = checked_cells(
            self._solved, self.columns, np.where(np.equal(given, np.array(None)), "", given).astype(str)
        )
        if read is None or self._solved.columns is None:
            raise RecipeError("this model reads no columns")
        return torch.from_numpy(self._solved.columns.inputs(read)).to(self.head.weight)

    def forward(self, samples: Tensor | None = None, columns: Tensor | None = None) -> Tensor:
        inputs = []
        if self.encoder is not None:
            if samples is None:
                raise RecipeError("this model reads images, and was given none")
            encoded = self.encoder(samples)
            inputs.append(encoded if isinstance(encoded, Tensor) else encoded[0])
        if self.columns:
            if columns is None:
                raise RecipeError(f"this model also needs columns=encode_columns(rows of {', '.join(self.columns)})")
            inputs.append(columns)
        return self.head(torch.cat(inputs, dim=1))
