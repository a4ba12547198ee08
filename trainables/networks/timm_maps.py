"""Any timm model as a source of feature maps: its last one, and one from earlier, where textures are still plain."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.contract.request import RecipeError
from trainables.kernels.kernel_guard import guard_convolutions
from trainables.networks.timm_encoder import TimmEncoder

USUAL_STRIDE = 32
EARLIER_DEPTH = 2 / 3  # in a model whose maps all have one size
Edges = tuple[int, int]


class TimmMaps(nn.Module):
    def __init__(self, name: str, weights: Path | None, planes: Sequence[Edges], size: int, exact: bool) -> None:
        """Pictures of these `planes` are scaled alike, until the longest edge is about `size`.

        A model that was built for one size gets that one, unless `exact` says that the user asked for another.
        """
        super().__init__()
        self.encoder = TimmEncoder(name, weights).eval()
        model, config = self.encoder.model, self.encoder.model.pretrained_cfg
        guard_convolutions(model)
        if weights is None:
            _draw_fixed_weights(model)
        self._is_vit = getattr(model, "dynamic_img_size", False)
        step = model.patch_embed.patch_size[0] if self._is_vit else USUAL_STRIDE
        steps = size / max(map(max, planes)) / step
        self._sizes = {plane: tuple(step * max(1, round(edge * steps)) for edge in plane) for plane in planes}
        if self._is_vit:  # else it would resample its position embeddings in every pass
            model.set_input_size(max(self._sizes.values(), key=sum))
        elif config.get("fixed_input_size"):
            self._sizes = dict.fromkeys(planes, tuple(config["input_size"][1:]))
            if exact and size != (own := max(config["input_size"][1:])):
                raise RecipeError(f"size is {size}, but {name} takes only {own} pixels: leave size out")
        try:
            with torch.no_grad():
                blank = torch.zeros(1, 3, *min(planes, key=sum))
                grids = [maps.shape[2:] for maps in self._maps(blank, None)]
        except (RuntimeError, AssertionError) as error:
            raise RecipeError(
                f"{name} cannot take pictures of {min(self._sizes.values(), key=sum)} pixels ({str(error)[:200]}): "
                f"set size to {config['input_size'][1]}, which it was trained on"
            ) from error
        finer = [depth for depth, grid in enumerate(grids) if grid != grids[-1]]
        self._depths = sorted({max(finer, default=round(EARLIER_DEPTH * len(grids)) - 1), len(grids) - 1})

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """From (n, 3, height, width) in [-1, 1] to maps (n, features, rows, columns), the earlier first."""
        return self._maps(pictures, self._depths)

    def _maps(self, pictures: Tensor, depths: list[int] | None) -> list[Tensor]:
        size = self._sizes[pictures.shape[2], pictures.shape[3]]
        pictures = functional.interpolate(pictures, size, mode="bilinear", antialias=True)
        inputs = torch.addcmul(self.encoder.shift, pictures, self.encoder.scale)
        return self.encoder.model.forward_intermediates(
            inputs.contiguous(memory_format=torch.channels_last),
            indices=depths,
            norm=self._is_vit,
            intermediates_only=True,
        )


def _draw_fixed_weights(model: nn.Module) -> None:
    """A saved model draws them again, so they must not change with torch or timm. NumPy's RandomState never does."""
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            drawn = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tuple(parameter.shape))
            parameter.data.copy_(torch.from_numpy(drawn * np.sqrt(2 / drawn[0].size)))
        else:
            parameter.data.fill_(0 if name.endswith("bias") else 1)
