"""The device that fits run on, and the set-up of a worker's process."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from trainables.devices import gpu_faults
from trainables.devices.description import Hardware, Precision, torch_bytes_for
from trainables.devices.gpu_faults import is_out_of_gpu_memory as is_out_of_gpu_memory
from trainables.kernels.determinism import determinism_warnings as determinism_warnings
from trainables.kernels.private_names import cpu_has_bfloat16

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h

_gpu_share: float | None = None


def set_up(threads: int, gpu_share: float | None = None) -> None:
    """Call in a worker, before its first fit.

    A share of 0 trains on the CPU, and a larger one holds torch to that share of the card. None takes the whole card.
    Without a usable card, fits train on the CPU and `describe` says why.
    """
    global _gpu_share
    _gpu_share = gpu_share
    torch.set_num_threads(threads)
    if device().type != "cpu":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # older releases of torch repeat only with it
        # So that the fit which outgrows its share is the one to run out of memory, and not its neighbour.
        torch.cuda.set_per_process_memory_fraction(_allowed_gpu_bytes() / _card_bytes())
    elif platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and its page faults cost a third of a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def borrowed(threads: int, gpu_share: float | None) -> Iterator[None]:
    """A worker's set-up for a while, in a process that may be a user's own."""
    global _gpu_share
    threads_before, share_before = torch.get_num_threads(), _gpu_share
    _gpu_share = gpu_share
    cap_before = None if device().type == "cpu" else torch.cuda.get_per_process_memory_fraction()
    try:
        set_up(threads, gpu_share)
        yield
    finally:
        _gpu_share = share_before
        torch.set_num_threads(threads_before)
        if cap_before is not None:
            torch.cuda.set_per_process_memory_fraction(cap_before)


def device() -> torch.device:
    return torch.device("cpu" if _gpu_share == 0 or gpu_faults.why_unusable() else "cuda")


def describe() -> Hardware:
    if device().type != "cpu":
        card = torch.cuda.get_device_properties(0)
        on_card: Precision = "bfloat16" if card.major >= 8 else "float16" if card.major == 7 else "float32"
        return Hardware(card.name, on_card, card.total_memory)
    expected = gpu_faults.gpu_is_present() if _gpu_share is None else _gpu_share > 0
    # Without these units bfloat16 is emulated, and slower than float32.
    precision: Precision = "bfloat16" if cpu_has_bfloat16() else "float32"
    return Hardware(_processor_name(), precision, gpu_fault=gpu_faults.why_unusable() if expected else None)


def cards() -> int:
    return torch.cuda.device_count()


def usable_gpu_bytes() -> int:
    """What is free on the card, up to this process's share."""
    return min(torch.cuda.mem_get_info()[0], _allowed_gpu_bytes())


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


def _card_bytes() -> int:
    return torch.cuda.get_device_properties(0).total_memory


def _allowed_gpu_bytes() -> int:
    return _card_bytes() if _gpu_share is None else torch_bytes_for(_gpu_share, _card_bytes())


def _processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
