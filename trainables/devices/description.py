"""What a worker says about the hardware that it trains on. No torch here, so that a driver need not import it."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float32", "bfloat16", "float16"]

CUDA_CONTEXT_BYTES = 600 * 2**20  # what each process takes on a card, beside the memory that torch counts
GPU_SHARES = (0.125, 0.25, 0.5, 1.0)  # few, because a worker is reused only for an equal claim
MEMORY_HEADROOM = 1.25


@dataclass(frozen=True)
class Hardware:
    device: str  # the name of the processor or the card
    precision: Precision  # the fastest sound one
    gpu_bytes: int = 0  # the card's memory; 0 where fits train on the CPU
    gpu_fault: str | None = None  # why torch cannot use the GPU that is there, and the mend


def gpu_share_for(peak_bytes: int, card_bytes: int) -> float:
    """The smallest share of a card that holds a fit with this peak, with headroom, and its process's CUDA context."""
    needed = (peak_bytes * MEMORY_HEADROOM + CUDA_CONTEXT_BYTES) / card_bytes
    return next((share for share in GPU_SHARES if share >= needed), 1.0)


def torch_bytes_for(share: float, card_bytes: int) -> int:
    """What torch may hold within a share of a card. The rest is the process's CUDA context."""
    return max(0, int(share * card_bytes) - CUDA_CONTEXT_BYTES)
