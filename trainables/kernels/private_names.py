"""Two questions that torch answers only under private names."""

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def batch_norms(network: nn.Module) -> list[_BatchNorm]:
    """Every batch normalisation, of any dimension. Their only shared base class is private."""
    return [module for module in network.modules() if isinstance(module, _BatchNorm)]


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
