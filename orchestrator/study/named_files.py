"""The texts in a method's settings, some of which name files."""

from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from orchestrator.study.methods import Method

# Checkpoints, arrays, images and configurations. A file of another kind may be a log that the recipe writes to.
INPUT_ENDINGS = (
    *(".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".onnx", ".npy", ".npz", ".h5"),
    *(".nii", ".nii.gz", ".png", ".yaml", ".yml", ".toml"),
)


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A setting's value, or a mapping of settings, with each text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [with_texts(one, change) for one in value]
    if isinstance(value, dict):
        return {name: with_texts(one, change) for name, one in value.items()}
    return value


def files_read(methods: Iterable[Method]) -> list[str]:
    """The `weights`, and the inputs that other settings name, fixed or searched."""
    written = [method.written() for method in methods]
    return list(dict.fromkeys([*texts_in([one.get("weights") for one in written]), *other_inputs(written)]))


def other_inputs(settings: list[dict[str, Any]]) -> list[str]:
    others = [value for one in settings for name, value in one.items() if name != "weights"]
    return [text for text in texts_in(others) if text.lower().endswith(INPUT_ENDINGS) and PurePath(text).is_absolute()]


def texts_in(value: Any) -> list[str]:
    texts: list[str] = []
    with_texts(value, texts.append)
    return texts
