"""Any timm model as an encoder."""

import difflib
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from trainables.contract.request import RecipeError
from trainables.networks.stored_weights import read_weights

# Built for one image size unless told otherwise, and patches and images differ in size.
_FIXED_SIZE_FAMILIES = ("vision_transformer", "deit", "eva")


class TimmEncoder(nn.Module):
    """Images in [-1, 1] to the features that the model's last layer would read. Never touches the network."""

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, weights: Path | None, channels: int = 3) -> None:
        """With several files a sample, `channels` is three for each, and each starts with the same weights."""
        super().__init__()
        check_name(name)
        self.model: Any = _create(name, weights, channels)
        self.features: int = getattr(self.model, "head_hidden_size", None) or self.model.num_features
        config = self.model.pretrained_cfg
        mean, std = (torch.tensor(config[key] * (channels // 3)).view(1, -1, 1, 1) for key in ("mean", "std"))
        # Buffers, so that the preprocessing travels with the weights.
        self.register_buffer("scale", 0.5 / std)
        self.register_buffer("shift", (0.5 - mean) / std)
        self.model.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(torch.addcmul(self.shift, images, self.scale).contiguous(memory_format=torch.channels_last))


def check_name(name: str) -> None:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        near = difflib.get_close_matches(architecture, timm.list_models(), n=3)
        raise RecipeError(f"model: timm has no {name!r}" + (f"; the nearest are {', '.join(near)}" if near else ""))
    if tag and name not in (tagged := timm.list_pretrained(f"{architecture}.*")):
        raise RecipeError(f"model: timm has no weights {name!r}; it has {', '.join(tagged) or 'none for that model'}")


def repository(name: str) -> str:
    """Where on the Hugging Face hub the model's weights are."""
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise RecipeError(
            f"model: timm publishes no weights for {name} on the Hugging Face hub: "
            "give a local file as weights, or set pretrained: false for a random start"
        )
    return str(config.hf_hub_id)


def _create(name: str, weights: Path | None, channels: int) -> Any:
    family = sys.modules[timm.models.model_entrypoint(name.partition(".")[0]).__module__]
    options: dict[str, Any] = {"num_classes": 0} | ({"in_chans": channels} if channels != 3 else {})
    if family.__name__.rpartition(".")[2] in _FIXED_SIZE_FAMILIES:
        options |= {"dynamic_img_size": True, "dynamic_img_pad": True}
    model: Any = timm.create_model(name, **options)
    if weights is None:
        return model
    # Not through timm's loader, which leaves at random whatever a file lacks once the last layer is dropped.
    try:
        state = read_weights(weights)
        if _misfits(model, state) and hasattr(family, "checkpoint_filter_fn"):
            state = family.checkpoint_filter_fn(state, model)  # older layouts of the same weights
        if misfits := _misfits(model, state):
            raise ValueError(f"{len(misfits)} tensors are missing or left over, such as {misfits[0]}")
        if channels != 3:
            first = model.pretrained_cfg["first_conv"]
            for layer in [first] if isinstance(first, str) else first:
                state[f"{layer}.weight"] = timm.models.adapt_input_conv(channels, state[f"{layer}.weight"])
        model.load_state_dict(state, strict=False)
    except Exception as error:  # whatever a damaged file makes its reader raise
        raise RecipeError(f"weights: {weights} does not hold weights for {name}: {str(error)[:300]}") from error
    return model


def _misfits(model: Any, state: dict[str, Tensor]) -> list[str]:
    """Tensors that the model needs and the file lacks, and those of a deeper model. A classifier may be left over."""
    needed = {name for name in model.state_dict() if not name.endswith("num_batches_tracked")}
    classifiers = model.pretrained_cfg.get("classifier") or "head"
    heads = {name.partition(".")[0] for name in ([classifiers] if isinstance(classifiers, str) else classifiers)}
    body = {name.partition(".")[0] for name in needed} - heads
    offered = {name for name in state if name.partition(".")[0] in body and not name.endswith("num_batches_tracked")}
    return sorted(needed - set(state)) + sorted(offered - needed)
