"""Asks torch for kernels that repeat, and for float32 that is float32; and collects its warnings where it has none."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

_WARNING = r"(.+?) (does not have a deterministic implementation|defaults to a non-deterministic algorithm)"


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """The caller's own settings come back afterwards."""
    backends: Any = torch.backends
    # By default cuDNN rounds float32 to TF32, and a caller may have asked the same of matrix products.
    exact = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
    settings: list[tuple[Any, str, Any]] = [(operations, "fp32_precision", "ieee") for operations in exact]
    settings += [
        (backends.cudnn, "benchmark", False),  # it picks kernels by the clock
        (backends.cudnn, "deterministic", True),
        (torch.utils.deterministic, "fill_uninitialized_memory", False),
    ]
    with ExitStack() as undo:
        for owner, name, _ in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
        # Torch has older switches for TF32 too, and refuses to read them when they disagree with the newer ones.
        with suppress(RuntimeError):
            undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for owner, name, value in settings:
            setattr(owner, name, value)
        if device.type != "cpu":  # a CPU's kernels repeat as they are, and asking would import the compiler
            was = torch.are_deterministic_algorithms_enabled()
            only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
            undo.callback(torch.use_deterministic_algorithms, was, warn_only=only_warned)
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield


@contextmanager
def determinism_warnings() -> Iterator[list[str]]:
    """A sentence for each operation in the block that torch cannot repeat exactly. Other warnings show as usual."""
    sentences: list[str] = []
    show = warnings.showwarning

    def collect(message: Warning | str, *details: Any, **more: Any) -> None:
        if not (found := re.match(_WARNING, str(message))):
            return show(message, *details, **more)
        sentence = (
            f"PyTorch has no deterministic GPU kernel for {found[1]}, so a repeat of a fit may give other numbers. "
            "For exact repeats, use a network without it, or set gpus_per_fit: 0."
        )
        if sentence not in sentences:
            sentences.append(sentence)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _WARNING)
        warnings.showwarning = collect
        yield sentences
