"""Any timm model as an encoder, and where its pretrained weights come from."""

import difflib
import inspect
import os
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from trainables.request import RecipeError


class TimmEncoder(nn.Module):
    """Images in [-1, 1] to the features that the model's last layer would read. Never touches the network."""

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, weights: Path | None) -> None:
        super().__init__()
        check_name(name)
        self.model: Any = _create(name, weights)
        self.features: int = getattr(self.model, "head_hidden_size", None) or self.model.num_features
        config = self.model.pretrained_cfg
        mean, std = (torch.tensor(config[key]).view(1, -1, 1, 1) for key in ("mean", "std"))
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


def download(name: str) -> Path:
    """The model's weights in the Hugging Face cache, fetched if they are not there."""
    from huggingface_hub import hf_hub_download  # timm's own dependency

    mend = "give a local file as weights, or set pretrained: false for a random start"
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise RecipeError(f"model: timm publishes no weights for {name} on the Hugging Face hub: {mend}")
    try:
        return Path(hf_hub_download(config.hf_hub_id, "model.safetensors"))
    except Exception as error:  # the hub client's errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise RecipeError(f"model: could not download {config.hf_hub_id} ({reason}): {mend}") from error


def _create(name: str, weights: Path | None) -> nn.Module:
    options: dict[str, Any] = {"num_classes": 0}
    if _can_take_any_size(name):
        options |= {"dynamic_img_size": True, "dynamic_img_pad": True}
    if weights is None:
        return timm.create_model(name, **options)
    try:
        source = {"state_dict": _read(weights), "custom_load": False}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise RecipeError(f"weights: {weights} does not hold weights for {name}: {str(error)[:300]}") from error


def _can_take_any_size(name: str) -> bool:
    """Vision transformers are built for one size unless told otherwise, and patches and images differ."""
    module = inspect.getmodule(timm.models.model_entrypoint(name))
    return module is not None and module.__name__.rpartition(".")[2] in ("vision_transformer", "deit", "eva")


def _read(weights: Path) -> dict[str, Tensor]:
    # By content, not by suffix: caches and workers keep the file under its hash.
    with weights.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        from safetensors.torch import load_file

        state = load_file(os.fspath(weights))
    else:
        with weights.open("rb") as file:
            state = torch.load(file, map_location="cpu", weights_only=True)
    if not state:
        raise ValueError("the file is empty")  # timm would take that as a request to download
    return state
