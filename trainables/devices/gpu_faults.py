"""Whether torch can train on this machine's GPU and, if not, the cause and the mend."""

import functools
import os
import platform
import shutil
import subprocess
import warnings

import torch

_INSTALL = "(see https://pytorch.org/get-started)"
_NO_MEMORY = (
    "CUDA error: out of memory",
    "CUDA out of memory",
    "CUDA driver error: out of memory",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
    "_STATUS_ALLOC_FAILED",  # cuBLAS, cuDNN 8, cuSOLVER and cuSPARSE
    "CUFFT_ALLOC_FAILED",
    "CURAND_STATUS_ALLOCATION_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "unable to find an engine to execute",  # torch's words once no cuDNN plan could get its workspace
)


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """Only torch's own allocator raises OutOfMemoryError. CUDA and its libraries say so in their messages."""
    named = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _NO_MEMORY)
    return named or isinstance(error, torch.OutOfMemoryError)


@functools.cache
def why_unusable() -> str | None:
    """None if a kernel runs on the card: `torch.cuda.is_available` also says yes to one that torch has none for."""
    if _is_apple_silicon():
        return "nestfold does not use Apple's GPU. Train on the CPU, or on a machine with an NVIDIA card."
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build of torch {_INSTALL}."
    try:
        with warnings.catch_warnings(action="ignore"):
            _run_a_kernel()
    except Exception as error:  # CUDA's start-up errors share no base class
        return _explained(error)
    return None


def gpu_is_present() -> bool:
    """Whether the machine shows this process a GPU, whatever torch makes of it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if _is_apple_silicon() or torch.cuda.device_count():
        return True
    if not (tool := shutil.which("nvidia-smi")):
        return False
    try:
        return "GPU 0" in subprocess.run([tool, "-L"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False


def _is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


def _run_a_kernel() -> None:
    torch.ones(1, device="cuda").add_(1).item()


def _explained(error: Exception) -> str:
    said, build = str(error).strip().partition("\n")[0], f"torch {torch.__version__}"
    if "no kernel image" in said:
        card = torch.cuda.get_device_properties(0)
        return (
            f"{card.name} is sm_{card.major}{card.minor}, and {build} has kernels only for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install a build of torch that supports this card {_INSTALL}."
        )
    if "too old" in said or "driver version is insufficient" in said:
        return (
            f"The NVIDIA driver is too old for {build}, which needs CUDA {torch.version.cuda}. Update the driver, "
            f"or install a build of torch for the CUDA version that `nvidia-smi` shows {_INSTALL}."
        )
    if "no NVIDIA driver" in said:
        return "torch finds no NVIDIA driver. Install one or, in a container, pass the GPU in."
    if is_out_of_gpu_memory(error) or "busy or unavailable" in said:
        return "Another program fills or holds the GPU. `nvidia-smi` names it: end it, or wait for it."
    return f"{build} cannot start CUDA ({said}). Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
