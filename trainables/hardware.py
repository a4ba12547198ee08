"""The device that fits run on, and the set-up of a worker's process."""

import ctypes
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainables.request import Precision

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe() -> dict[str, Any]:
    """The fastest sound precision here, the device's name and memory, and the libraries' versions."""
    versions = {"torch": str(torch.__version__), "timm": metadata.version("timm")}
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        precision = "bfloat16" if card.major >= 8 else "float16" if card.major == 7 else "float32"
        return {"precision": precision, "device": card.name, "gpu_bytes": card.total_memory, "versions": versions}
    # Without these units bfloat16 is emulated, and slower than float32.
    precision = "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
    return {"precision": precision, "device": _processor_name(), "gpu_bytes": 0, "versions": versions}


def set_up(threads: int) -> None:
    """Call once in a worker, before its first fit."""
    torch.set_num_threads(threads)
    if torch.cuda.is_available():
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False  # it picks kernels by the clock
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    elif platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and its page faults cost a third of a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def peak_gpu_bytes() -> int:
    """The most GPU memory held since the last call. Also hands cached memory back to the card."""
    if not torch.cuda.is_initialized():
        return 0
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def autocast(precision: Precision) -> torch.autocast:
    if precision == "float32":
        return torch.autocast(device().type, enabled=False)
    return torch.autocast(device().type, dtype=getattr(torch, precision))


def send(array: np.ndarray, to: torch.device) -> torch.Tensor:
    """Put an array on a device without waiting for the work queued there."""
    tensor = torch.from_numpy(array)
    return tensor if to.type == "cpu" else tensor.pin_memory().to(to, non_blocking=True)


def _processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
